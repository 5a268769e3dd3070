//! Appends the protocol's primitive types, or a reply frame made of them, to a buffer.

pub(crate) struct Writer<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    /// Lengths are varints, and structures end in tagged fields.
    flexible: bool,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, flexible: bool) -> Self {
        Self {
            start: out.len(),
            out,
            flexible,
        }
    }

    /// Writes the header. The frame's length is filled in by [`Self::finish`].
    #[inline]
    pub fn reply(out: &'a mut Vec<u8>, correlation_id: i32, flexible: bool) -> Self {
        let mut writer = Self::new(out, flexible);
        writer.i32(0);
        writer.i32(correlation_id);
        writer.tagged_fields(0);
        writer
    }

    /// `left_out` is the number of the frame's bytes that are not in the buffer.
    #[inline]
    pub fn finish(self, left_out: usize) {
        let (length, content) = self.out[self.start..].split_at_mut(size_of::<i32>());
        let total = i32::try_from(content.len() + left_out).expect("a reply is below 2 GiB");
        length.copy_from_slice(&total.to_be_bytes());
    }

    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.out
    }

    #[inline]
    pub fn i16(&mut self, value: i16) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    pub fn i32(&mut self, value: i32) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    pub fn i64(&mut self, value: i64) {
        self.out.extend_from_slice(&value.to_be_bytes());
    }

    /// Text beyond the protocol's limit of 32,767 bytes is cut off.
    #[inline]
    pub fn string(&mut self, text: Option<&str>) {
        let text = text.map(|text| &text[..text.floor_char_boundary(i16::MAX as usize)]);
        if self.flexible {
            self.length(text.map(str::len));
        } else {
            self.i16(text.map_or(-1, |text| text.len() as i16));
        }
        if let Some(text) = text {
            self.out.extend_from_slice(text.as_bytes());
        }
    }

    /// The length of a nullable array or byte string.
    #[inline]
    pub fn length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.i32(length.map_or(-1, |length| length as i32));
        }
    }

    /// Ends a structure, but for `count` calls of [`Self::tagged_field`], in the order of their tags.
    #[inline]
    pub fn tagged_fields(&mut self, count: usize) {
        if self.flexible {
            self.varint(count);
        }
    }

    pub fn tagged_field(&mut self, tag: usize, write: impl FnOnce(&mut Self)) {
        self.varint(tag);
        let start = self.out.len();
        write(self);
        // The size goes first, but its own width is only known now.
        let size = self.out.len() - start;
        self.varint(size);
        self.out[start..].rotate_left(size);
    }

    #[inline]
    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8);
    }
}
