//! A frame is a length in four bytes, and then messages that each have their own length in front.

use std::io::Read;

use prost::Message;

use crate::Fault;

/// Hadoop's own bound on a reply. Any four letters of a text protocol read as more.
const LARGEST: u32 = 128 << 20;

#[derive(Default)]
pub(crate) struct Outgoing(Vec<u8>);

impl Outgoing {
    pub(crate) fn with(mut self, message: &impl Message) -> Self {
        self.0.extend(message.encode_length_delimited_to_vec());
        self
    }

    pub(crate) fn with_encoded(mut self, message: &[u8]) -> Self {
        prost::encoding::encode_varint(message.len() as u64, &mut self.0);
        self.0.extend(message);
        self
    }

    pub(crate) fn append_to(self, bytes: &mut Vec<u8>) {
        bytes.extend(u32::try_from(self.0.len()).unwrap_or(u32::MAX).to_be_bytes());
        bytes.extend(self.0);
    }
}

pub(crate) struct Incoming {
    bytes: Vec<u8>,
    taken: usize,
}

impl Incoming {
    pub(crate) fn read(mut source: impl Read) -> Result<Self, Fault> {
        let mut length = [0; 4];
        source.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        if length > LARGEST {
            return Err(Fault::Garbled("a frame is too long, as from a web server's port"));
        }
        // It grows as bytes arrive, so a false length costs no memory.
        let mut bytes = Vec::new();
        if source.take(length.into()).read_to_end(&mut bytes)? < length as usize {
            return Err(Fault::Closed);
        }
        Ok(Self::new(bytes))
    }

    /// From what follows a frame's length.
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, taken: 0 }
    }

    pub(crate) fn take<M: Message + Default>(&mut self) -> Result<M, Fault> {
        let mut rest = &self.bytes[self.taken..];
        let message = M::decode_length_delimited(&mut rest);
        self.taken = self.bytes.len() - rest.len();
        message.map_err(|_| Fault::Garbled("a message does not decode"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::messages::rpc::{RequestHeader, ResponseHeader};
    use crate::messages::{Allocated, Empty, Priority};

    #[test]
    fn lays_out_lengths_and_messages() {
        let mut bytes = Vec::new();
        Outgoing::default().with(&Priority { value: 300 }).with(&Empty {}).append_to(&mut bytes);
        assert_eq!(bytes, [0, 0, 0, 5, 3, 0x08, 0xac, 0x02, 0]);

        let mut frame = Incoming::read(&bytes[..]).unwrap();
        assert_eq!(frame.take::<Priority>().unwrap().value, 300);
        assert_eq!(frame.take::<Empty>().unwrap(), Empty {});
        assert!(matches!(frame.take::<Empty>(), Err(Fault::Garbled(_))));
    }

    #[test]
    fn a_negative_call_id_is_zigzag_one_way_and_unsigned_the_other() {
        let request = RequestHeader { call_id: -33, ..RequestHeader::default() };
        assert!(request.encode_to_vec().windows(2).any(|field| field == [0x18, 65]));
        let response = ResponseHeader::decode(&[0x08, 0xdf, 0xff, 0xff, 0xff, 0x0f][..]).unwrap();
        assert_eq!(response.call_id.cast_signed(), -33);
    }

    #[test]
    fn refuses_what_is_cut_short_or_is_text() {
        assert!(matches!(Incoming::read(&[0, 0][..]), Err(Fault::Closed)));
        assert!(matches!(Incoming::read(&[0, 0, 0, 9, 1][..]), Err(Fault::Closed)));
        assert!(matches!(Incoming::read(&b"HTTP/1.1 400"[..]), Err(Fault::Garbled(_))));
    }

    proptest! {
        #[test]
        fn any_bytes_are_a_message_or_garbled(bytes: Vec<u8>) {
            let taken = Incoming { bytes, taken: 0 }.take::<Allocated>();
            prop_assert!(matches!(taken, Ok(_) | Err(Fault::Garbled(_))));
        }
    }
}
