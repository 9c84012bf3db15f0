//! Splitting a stream into lines, in bounded memory.

/// A line is held whole, to be parsed. One with an image in it takes a few megabytes.
const LONGEST: usize = 8 << 20;
/// How much is shown of a line that cannot be read.
const SAMPLE: usize = 1000;

/// Gets each line as text or, if it is too long or not UTF-8, its first bytes.
type Sink<'a> = &'a mut dyn FnMut(Result<&str, &[u8]>);

#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    overlong: bool,
}

impl Lines {
    pub fn push(&mut self, mut bytes: &[u8], sink: Sink<'_>) {
        use std::io::BufRead;
        while !bytes.is_empty() {
            let piece = bytes;
            let piece = &piece[..bytes.skip_until(b'\n').unwrap_or(piece.len())];
            self.overlong |= self.line.len() + piece.len() > LONGEST;
            if !self.overlong {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.finish(sink);
            }
        }
    }

    /// Ends the current line.
    pub fn finish(&mut self, sink: Sink<'_>) {
        match str::from_utf8(&self.line) {
            Ok(line) if !self.overlong => sink(Ok(line.trim_end_matches(['\r', '\n']))),
            _ => sink(Err(&self.line[..self.line.len().min(SAMPLE)])),
        }
        self.line.clear();
        self.overlong = false;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn split(chunks: impl Iterator<Item = impl AsRef<[u8]>>) -> (Vec<Option<String>>, usize) {
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        let mut keep = |line: Result<&str, &[u8]>| found.push(line.ok().map(String::from));
        chunks.for_each(|chunk| lines.push(chunk.as_ref(), &mut keep));
        lines.finish(&mut keep);
        (found, lines.line.capacity())
    }

    #[test]
    fn an_endless_line_is_not_held_and_the_next_one_is_read() {
        let chunk = vec![b'x'; 1 << 16];
        let (found, held) = split(std::iter::repeat_n(&chunk[..], 1000).chain([&b"\nnext\r\n\xff"[..]]));
        assert_eq!(found, [None, Some("next".into()), None]);
        assert!(held <= 2 * LONGEST);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn lines_do_not_depend_on_where_the_reads_end(text in "[aé中\n]{0,40}", size in 1..9usize) {
            let expected: Vec<_> = text.split('\n').map(|line| Some(line.to_owned())).collect();
            prop_assert_eq!(split(text.as_bytes().chunks(size)).0, expected);
        }
    }
}
