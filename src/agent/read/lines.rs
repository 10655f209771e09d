//! Cuts a stream of bytes into lines of bounded length.

/// No answer of a model is this long; only a tool's output or an image can be.
const LINE_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
    overlong: bool,
}

impl Lines {
    /// Hands over each line that `bytes` completes, and a remark in place of an overlong one.
    pub fn split(&mut self, bytes: &[u8], mut each: impl FnMut(&str)) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let piece = &bytes[start..end];
            start = end + 1;
            if self.partial.is_empty() && !self.overlong && piece.len() <= LINE_BYTES {
                decode(piece, &mut each);
                continue;
            }
            self.keep(piece);
            if std::mem::take(&mut self.overlong) {
                each("[a line of more than 1 MiB was skipped]");
            } else {
                decode(&self.partial, &mut each);
            }
            self.partial.clear();
        }
        self.keep(&bytes[start..]);
    }

    fn keep(&mut self, piece: &[u8]) {
        self.overlong |= self.partial.len() + piece.len() > LINE_BYTES;
        if !self.overlong {
            self.partial.extend_from_slice(piece);
        }
    }
}

fn decode(line: &[u8], each: &mut impl FnMut(&str)) {
    let (line, _) = encoding_rs::UTF_8.decode_without_bom_handling(line);
    if !line.trim_end().is_empty() {
        each(line.trim_end());
    }
}
