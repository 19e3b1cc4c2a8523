//! Server-sent events, as the HTML standard defines them, in bounded memory.

use std::time::Duration;

/// Room for a field's name beside the largest data.
const FIELD_BYTES: usize = 16;

/// One event.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// The data of a `message` event that has any.
    Data(Vec<u8>),
    /// The type and the data of any other that has data.
    Named(Vec<u8>, Vec<u8>),
    /// An event was past the limit, and has been skipped.
    TooLong,
}

/// Where a stream can be taken up again.
#[derive(Clone, Debug, Default)]
pub struct Bookmark {
    pub(crate) last_id: Vec<u8>,
    pub(crate) retry: Option<Duration>,
    /// Whether the server has given this stream before.
    pub(crate) was_open: bool,
    /// Whether the last attempt to open it got a 401.
    pub(crate) was_refused: bool,
}

impl Bookmark {
    /// Notes a 401, and says whether it is the first for a stream that the server once gave.
    pub(crate) fn may_need_a_token(&mut self) -> bool {
        let is_first = !std::mem::replace(&mut self.was_refused, true);
        is_first && (self.was_open || !self.last_id.is_empty())
    }
}

/// A parser for one response.
#[derive(Default)]
pub struct Events {
    limit: usize,
    line: Vec<u8>,
    data: Vec<u8>,
    id: Option<Vec<u8>>,
    other_type: Option<Vec<u8>>,
    is_too_long: bool,
    skips_line: bool,
    after_return: bool,
    has_begun: bool,
}

impl Events {
    /// A parser for events of at most this many bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.line.len() + self.data.len()
    }

    /// Takes more of the stream, and gives the events that it completes.
    pub fn feed(&mut self, bytes: &[u8], bookmark: &mut Bookmark) -> Vec<Event> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            if std::mem::replace(&mut self.after_return, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            let whole = piece.strip_suffix(b"\n").or(piece.strip_suffix(b"\r"));
            if self.skips_line || self.held_bytes() + piece.len() > self.limit + FIELD_BYTES {
                (self.line, self.data) = Default::default();
                (self.is_too_long, self.skips_line) = (true, whole.is_none());
                continue;
            }
            self.line.extend_from_slice(whole.unwrap_or(piece));
            if whole.is_some() {
                events.extend(self.end_line(bookmark));
            }
        }
        events
    }

    fn end_line(&mut self, bookmark: &mut Bookmark) -> Option<Event> {
        let line = std::mem::take(&mut self.line);
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let line = line.strip_prefix(b"\xef\xbb\xbf").filter(|_| is_first).unwrap_or(&line);
        if line.is_empty() {
            return self.end_event(bookmark);
        }
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let (name, value) = (parts.next()?, parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match name {
            b"data" => {
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => {
                self.other_type = (!value.is_empty() && value != b"message").then(|| value.into())
            }
            b"id" if !value.contains(&0) => self.id = Some(value.into()),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                bookmark.retry =
                    Some(Duration::from_millis(str::from_utf8(value).ok()?.parse().ok()?));
            }
            _ => {}
        }
        None
    }

    /// The id counts only now, or resuming would skip an event that was cut short.
    fn end_event(&mut self, bookmark: &mut Bookmark) -> Option<Event> {
        self.id.take().into_iter().for_each(|id| bookmark.last_id = id);
        let mut data = std::mem::take(&mut self.data);
        let other_type = self.other_type.take();
        if std::mem::take(&mut self.is_too_long) {
            return Some(Event::TooLong);
        }
        data.pop();
        (!data.trim_ascii().is_empty()).then_some(match other_type {
            Some(name) => Event::Named(name, data),
            None => Event::Data(data),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_reads_the_same_however_it_is_cut() {
        let long = "x".repeat(60);
        let stream = format!(
            "\u{feff}data: a\r\ndata:b\r\n\r\n: alive\n\nid: 1\nretry: 250\ndata:\n\n\
             event: other\ndata: c\n\ndata: {long}\ndata: d\n\nevent: message\rid: 2\rdata:  e\r\rid: 3\ndata: f\n"
        );
        for size in 1..=stream.len() {
            let (mut events, mut bookmark) = (Events::new(20), Bookmark::default());
            let read: Vec<Event> = stream
                .as_bytes()
                .chunks(size)
                .flat_map(|chunk| events.feed(chunk, &mut bookmark))
                .collect();
            assert_eq!(
                read,
                [
                    Event::Data(b"a\nb".into()),
                    Event::Named(b"other".into(), b"c".into()),
                    Event::TooLong,
                    Event::Data(b" e".into())
                ]
            );
            assert_eq!(
                (bookmark.last_id, bookmark.retry),
                (b"2".into(), Some(Duration::from_millis(250)))
            );
        }
    }
}
