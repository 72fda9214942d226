//! The rule that decides whether a file has conflict markers that a merge added.

use std::collections::HashMap;

/// The default length of a marker.
const MARKER_LENGTH: usize = 7;

/// True if `contents` has a marker line more often than all `sides` of the merge together. A sample
/// conflict or an underline that a side already had therefore does not count.
pub(super) fn has_added_markers(contents: &[u8], sides: &[Vec<u8>]) -> bool {
    let mut allowed_counts = HashMap::<&[u8], usize>::new();
    for line in sides.iter().flat_map(|side| list_marker_lines(side)) {
        *allowed_counts.entry(line).or_default() += 1;
    }

    for line in list_marker_lines(contents) {
        match allowed_counts.get_mut(line) {
            Some(count @ 1..) => *count -= 1,
            _ => return true,
        }
    }
    false
}

fn list_marker_lines(contents: &[u8]) -> impl Iterator<Item = &[u8]> {
    contents
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
        .filter(|line| is_marker_line(line))
}

fn is_marker_line(line: &[u8]) -> bool {
    match line.first() {
        Some(b'=') => line == [b'='; MARKER_LENGTH],
        Some(first @ (b'<' | b'|' | b'>')) => {
            let length = line.iter().take_while(|byte| *byte == first).count();
            length >= MARKER_LENGTH && line.get(length) == Some(&b' ')
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_markers_that_no_side_had_count() {
        let sample = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n";
        for (contents, side, expected) in [
            ("a\nb\n", "", false),
            (sample, "", true),
            (sample, sample, false),
            ("<<<<<<< 1a2b\r\n", sample, true),
            ("<<<<<<<<<< 1a2b:old\n", "", true),
            ("a\n=======\nb\n", "", true),
            ("Install\n=======\n", "Install\n=======\n", false),
            ("Overview\n========\n>>> 1\n<<<<<<<<\n", "", false),
        ] {
            let has_markers = has_added_markers(contents.as_bytes(), &[side.into()]);
            assert_eq!(has_markers, expected, "{contents:?}");
        }
    }
}
