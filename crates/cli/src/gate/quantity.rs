//! Sizes and percentages, as people type them.

const UNITS: [&str; 4] = ["k", "m", "g", "t"];
/// Fraction digits beyond this many are ignored: even in TiB they are worth less than a byte.
const MAX_FRACTION_DIGITS: usize = 18;

/// Why a size or a percentage was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadQuantity {
    /// `1,500` is one and a half to some and fifteen hundred to others.
    Comma,
    /// It is not a number and a unit.
    NotASize,
    /// It is not a number and an optional `%`.
    NotAPercentage,
    /// A fractional number of bytes. Most likely the unit was forgotten.
    PartOfAByte,
    /// It does not fit in 64 bits.
    TooLarge,
}

impl std::fmt::Display for BadQuantity {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Comma => "a comma is ambiguous. Write 1.5 or 1500",
            Self::NotASize => "write a number and one of B, K, M, G and T (powers of 1024), as in 2G or '1.5 GiB'",
            Self::NotAPercentage => "write a percentage of 0 or more, as in 10%",
            Self::PartOfAByte => "a fraction needs a unit, as in 1.5G",
            Self::TooLarge => "it is too large",
        })
    }
}

impl std::error::Error for BadQuantity {}

/// A decimal `number` such as `12.5` times `scale`, rounded down. Integer arithmetic keeps a limit exact to the byte.
fn scaled(number: &str, scale: u64, malformed: BadQuantity) -> Result<u64, BadQuantity> {
    if number.contains(',') {
        return Err(BadQuantity::Comma);
    }
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return Err(malformed);
    }
    let places = fraction.len().min(MAX_FRACTION_DIGITS);
    let append = |sum: u128, digit: u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
    let product = digits().take(whole.len() + places).try_fold(0, append).and_then(|n| n.checked_mul(scale.into()));
    product.and_then(|product| (product / 10u128.pow(places as u32)).try_into().ok()).ok_or(BadQuantity::TooLarge)
}

/// Bytes. `G`, `GB`, `Gi` and `GiB` all mean 1024³ in any case, as they do on a card's label; no unit means bytes.
pub fn parse_size(text: &str) -> Result<u64, BadQuantity> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    let is_spelling_of = |letter: &&str| matches!(unit.strip_prefix(letter), Some("" | "b" | "i" | "ib"));
    let power = match unit {
        "" | "b" | "byte" | "bytes" => 0,
        _ => 1 + UNITS.iter().position(is_spelling_of).ok_or(BadQuantity::NotASize)?,
    };
    let bytes = scaled(number.trim_end(), 1 << (10 * power), BadQuantity::NotASize)?;
    if power == 0 && number.contains('.') { Err(BadQuantity::PartOfAByte) } else { Ok(bytes) }
}

/// How much a figure may grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tolerance {
    millionths: u64,
}

impl Tolerance {
    /// Whether `bytes` is at most this much above `baseline_bytes`.
    pub fn allows(self, baseline_bytes: u64, bytes: u64) -> bool {
        let growth_bytes = u128::from(bytes.saturating_sub(baseline_bytes));
        growth_bytes * 1_000_000 <= u128::from(baseline_bytes) * u128::from(self.millionths)
    }
}

impl std::fmt::Display for Tolerance {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}%", self.millionths as f64 / 10_000.0)
    }
}

/// A percentage, with or without its sign.
pub fn parse_tolerance(text: &str) -> Result<Tolerance, BadQuantity> {
    let text = text.trim();
    let number = text.strip_suffix('%').unwrap_or(text).trim_end();
    Ok(Tolerance { millionths: scaled(number, 10_000, BadQuantity::NotAPercentage)? })
}
