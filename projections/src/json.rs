use std::ops::Deref;
use std::sync::Arc;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{BorrowDecode, Decode, Encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A value that the log stores as a JSON string, so that its type can gain fields. bincode's own
/// layout is positional: one more field would make every older record unreadable.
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
        encode(&*self.0, encoder)
    }
}

impl<T: DeserializeOwned, C> Decode<C> for Json<T> {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        decode(decoder).map(Self::new)
    }
}

impl<'de, T: DeserializeOwned, C> BorrowDecode<'de, C> for Json<T> {
    fn borrow_decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Self::decode(decoder)
    }
}

pub(crate) fn encode(value: &impl Serialize, to: &mut impl Encoder) -> Result<(), EncodeError> {
    let text = serde_json::to_string(value);
    text.map_err(|error| EncodeError::OtherString(error.to_string()))?.encode(to)
}

pub(crate) fn decode<T: DeserializeOwned>(from: &mut impl Decoder) -> Result<T, DecodeError> {
    serde_json::from_str(&String::decode(from)?)
        .map_err(|error| DecodeError::OtherString(error.to_string()))
}

/// Has the log store these types as it does a [`Json`], for values too small to be worth sharing.
macro_rules! stored_as_json {
    ($($name:ty),*) => {$(
        impl bincode::Encode for $name {
            fn encode<E: bincode::enc::Encoder>(
                &self,
                encoder: &mut E,
            ) -> Result<(), bincode::error::EncodeError> {
                crate::json::encode(self, encoder)
            }
        }

        impl<C> bincode::Decode<C> for $name {
            fn decode<D: bincode::de::Decoder<Context = C>>(
                decoder: &mut D,
            ) -> Result<Self, bincode::error::DecodeError> {
                crate::json::decode(decoder)
            }
        }

        bincode::impl_borrow_decode!($name);
    )*};
}
pub(crate) use stored_as_json;
