//! Figures in frameworks' error messages.

/// The first size after `label`, such as "1.50GiB" or "400.00 MiB". Without a unit it is in bytes.
pub fn size_after(message: &str, label: &str) -> Option<u64> {
    let size = message.split_once(label)?.1.trim_start_matches([' ', ':']);
    let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(size.len()));
    let units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = units.iter().position(|name| unit.trim_start().starts_with(name)).map_or(0, |index| index + 1);
    Some((number.parse::<f64>().ok()? * 1024f64.powi(power as i32)) as u64)
}

/// The small number that follows `label`.
pub fn number_after(message: &str, label: &str) -> Option<u8> {
    message.split_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::{number_after, size_after};

    #[test]
    fn sizes_are_read_with_or_without_a_space_or_a_unit() {
        let sizes = ["of 1.50GiB.", "of    : 400.00 MiB\n", "of 512 bytes", "of 77B)", "of nothing"];
        assert_eq!(sizes.map(|it| size_after(it, "of")), [Some(3 << 29), Some(400 << 20), Some(512), Some(77), None]);
        assert_eq!(["on 3 would", "on 12", "on it"].map(|it| number_after(it, "on ")), [Some(3), Some(12), None]);
    }
}
