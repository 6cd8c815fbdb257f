use std::ops::Deref;
use std::sync::Arc;

use bincode::de::{BorrowDecoder, Decoder};
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{BorrowDecode, Decode, Encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::by_name;

/// A large value inside an input or an event, which the state shares instead of copying. It is
/// serialised as the value itself.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json<T>(pub Arc<T>);

impl<T> Json<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for Json<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Serialize> Encode for Json<T> {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        by_name::pack(self)?.encode(encoder)
    }
}

impl<T: DeserializeOwned, C> Decode<C> for Json<T> {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        by_name::unpack(&Vec::decode(decoder)?)
    }
}

impl<'de, T: DeserializeOwned, C> BorrowDecode<'de, C> for Json<T> {
    fn borrow_decode<D: BorrowDecoder<'de, Context = C>>(
        from: &mut D,
    ) -> Result<Self, DecodeError> {
        by_name::unpack(BorrowDecode::borrow_decode(from)?)
    }
}
