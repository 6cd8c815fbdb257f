//! How the body of an input or an event is encoded: as MessagePack, with every field and variant
//! under its name.
//!
//! bincode frames a commit, but it writes fields by position, so one more field would make every
//! older record unreadable. By name, a field may be added wherever it has a default.

use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for the deepest JSON that can be parsed (128 levels) inside any event, and little enough
/// that a forged record cannot overflow the stack.
const MOST_LEVELS: usize = 160;

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>, EncodeError> {
    let mut bytes = Vec::with_capacity(256);
    let written = rmp_serde::encode::write_named(&mut bytes, value);
    written.map(|()| bytes).map_err(|error| EncodeError::OtherString(error.to_string()))
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let mut from = rmp_serde::Deserializer::from_read_ref(bytes);
    from.set_max_depth(MOST_LEVELS);
    T::deserialize(&mut from).map_err(|error| DecodeError::OtherString(error.to_string()))
}

/// Has bincode store these types by name.
///
/// The inner functions are not generic, so each type's serde code is compiled once, in its own
/// crate, and not again in every crate that reads a record.
#[doc(hidden)]
#[macro_export]
macro_rules! stored_by_name {
    ($($name:ty),*) => {$(const _: () = {
        use bincode::de::{BorrowDecoder, Decoder};
        use bincode::enc::Encoder;
        use bincode::error::{DecodeError, EncodeError};
        use bincode::{BorrowDecode, Decode, Encode};

        #[inline(never)]
        fn pack(value: &$name) -> Result<Vec<u8>, EncodeError> {
            $crate::by_name::pack(value)
        }

        impl $name {
            #[doc(hidden)]
            #[inline(never)]
            pub fn unpack(bytes: &[u8]) -> Result<Self, DecodeError> {
                $crate::by_name::unpack(bytes)
            }
        }

        impl Encode for $name {
            fn encode<E: Encoder>(&self, to: &mut E) -> Result<(), EncodeError> {
                pack(self)?.encode(to)
            }
        }

        impl<C> Decode<C> for $name {
            fn decode<D: Decoder<Context = C>>(from: &mut D) -> Result<Self, DecodeError> {
                Self::unpack(&Vec::decode(from)?)
            }
        }

        impl<'de, C> BorrowDecode<'de, C> for $name {
            fn borrow_decode<D: BorrowDecoder<'de, Context = C>>(
                from: &mut D,
            ) -> Result<Self, DecodeError> {
                Self::unpack(BorrowDecode::borrow_decode(from)?)
            }
        }
    };)*};
}
