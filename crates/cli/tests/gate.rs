//! What people type for `gpuleak check`: sizes, percentages, patterns and suppression files.

use gpuleak_cli::gate::{BadQuantity, Pattern, parse_size, parse_suppressions, parse_tolerance};
use proptest::prelude::{any, proptest};

#[test]
fn sizes() {
    for text in ["1.5G", "1.5gb", " 1.5 GiB ", "1.5\u{a0}Gi", "1536M", "1572864k", "1610612736", "1610612736 bytes"] {
        assert_eq!(parse_size(text), Ok(3 << 29), "{text}");
    }
    for text in ["", "G", ".G", "-1G", "2X", "1.2.3G", "1e9", "2G 2G", "nan"] {
        assert_eq!(parse_size(text), Err(BadQuantity::NotASize), "{text}");
    }
    assert_eq!(parse_size("1,500M"), Err(BadQuantity::Comma));
    assert_eq!(parse_size("1.5"), Err(BadQuantity::PartOfAByte));
    assert_eq!(parse_size("16777216T"), Err(BadQuantity::TooLarge));
}

#[test]
fn tolerances() {
    for text in ["12.5", "12.5%", "12.5 %"] {
        assert_eq!(
            parse_tolerance(text).map(|it| [0, 1125, 1126].map(|now| it.allows(1000, now))),
            Ok([true, true, false])
        );
    }
    assert_eq!(parse_tolerance("-5%"), Err(BadQuantity::NotAPercentage));
}

#[test]
fn patterns() {
    let matches = |text| Pattern::parse(text).map(|pattern| pattern.matches("Pool::grow"));
    for text in ["ol::g", "^Pool", "grow$", "^Pool::grow$", "P*l*w", "^P*w$", "*", "^*$"] {
        assert_eq!(matches(text), Some(true), "{text}");
    }
    for text in ["pool", "^ool", "gro$", "^Pool$", "grow*Pool", "^Pool::g*grow$"] {
        assert_eq!(matches(text), Some(false), "{text}");
    }
    assert_eq!(["", "^", "^$", ":12"].map(matches), [None; 4]);
}

fn lines_of(bytes: &[u8]) -> Result<Vec<(usize, String)>, usize> {
    let parsed = parse_suppressions(bytes).map_err(|bad| bad.line)?;
    Ok(parsed.into_iter().map(|suppression| (suppression.line, suppression.text)).collect())
}

#[test]
fn a_file_reads_alike_however_it_is_saved() {
    let expected = Ok(vec![(3, "leak:größe".to_owned()), (4, "Unfreed : {lambda()#1}".to_owned())]);
    for (mark, ending) in [("", "\n"), ("", "\r"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
        let text = format!("{mark}# why\n\n\tleak:größe # more\nUnfreed : {{lambda()#1}} ").replace('\n', ending);
        assert_eq!(lines_of(text.as_bytes()), expected);
        for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<_> = text.encode_utf16().flat_map(bytes_of).collect();
            match mark {
                "" => assert!(parse_suppressions(&bytes).unwrap_err().reason.ends_with("Save the file as UTF-8")),
                _ => assert_eq!(lines_of(&bytes), expected),
            }
        }
    }
}

#[test]
fn a_bad_line_is_named() {
    assert!(parse_suppressions(b"leak:\x1b[1mdecode").is_err_and(|bad| bad.reason.contains("colour codes")));
    for line in [&b"decode"[..], b"leak:", b"leak: # why", b"race:decode", b"oom-leak:decode", b"leak:gr\xf6\xdfe"] {
        assert_eq!(lines_of(&[b"# f\xfcr\r\nleak:fine\r\n", line].concat()), Err(3), "{}", line.escape_ascii());
    }
}

proptest! {
    #[test]
    fn any_number_of_bytes_is_exact(bytes in any::<u64>()) {
        assert_eq!(parse_size(&bytes.to_string()), Ok(bytes));
    }

    #[test]
    fn a_name_matches_itself_with_any_part_starred(start in "[ab]{0,4}", middle in "[ab]{0,4}", end in "[ab]{0,4}") {
        let pattern = Pattern::parse(&format!("^{start}*{end}$"));
        assert!(pattern.is_some_and(|pattern| pattern.matches(&format!("{start}{middle}{end}"))));
    }
}
