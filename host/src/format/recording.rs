//! What one try of a step got from outside: clock readings, the seed of its random bytes, and replies.
//!
//! A recording is the same bytes in formats 1 and 2. Beside its layout, two things must never change, or a stored one
//! would lead its step elsewhere: the bytes that a seed gives, and the digest of a request.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use chacha20::ChaCha12Rng;
use rand::{Rng, SeedableRng};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Digest;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Recording {
    pub(crate) seed: [u8; 32],
    pub(crate) wall: Readings,
    pub(crate) monotonic: Readings,
    /// With no reply where the request may have gone out, but the host did not live to see one.
    pub(crate) exchanges: Vec<(Exchange, Option<Result<Reply, Problem>>)>,
    /// The request at which the step was stopped, until it is sent.
    pub(crate) asked: Option<Digest>,
}

/// Of one clock, in nanoseconds.
pub(crate) type Readings = Vec<u64>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Exchange {
    /// Its [`request_digest`].
    pub(crate) request: Digest,
    pub(crate) was_approved: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    /// Names are in lower case.
    pub(crate) headers: Vec<(String, Vec<u8>)>,
    #[serde(serialize_with = "write_bytes", deserialize_with = "read_bytes")]
    pub(crate) body: Bytes,
}

/// Why a request got no reply.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Problem {
    pub(crate) kind: Kind,
    pub(crate) message: String,
    /// Whether the request is already among the run's events.
    pub(crate) is_noted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Denied,
    PrivateAddress,
    UnknownName,
    NoConnection,
    TimedOut,
    CutOff,
    RequestTooLarge,
    ReplyTooLarge,
    Other,
    /// Only in a recording: the step did not wait for the reply.
    Abandoned,
}

/// The three sources of `wasi:random`.
pub(crate) struct Randomness {
    pub(crate) secure: ChaCha12Rng,
    pub(crate) insecure: ChaCha12Rng,
    pub(crate) insecure_seed: u128,
}

impl Recording {
    pub(crate) fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }

    pub(crate) fn encode(&self) -> Arc<[u8]> {
        postcard::to_stdvec(self).expect("a recording is plain data").into()
    }

    pub(crate) fn randomness(&self) -> Randomness {
        let mut seeds = ChaCha12Rng::from_seed(self.seed);
        let (secure, insecure) = (ChaCha12Rng::from_rng(&mut seeds), ChaCha12Rng::from_rng(&mut seeds));
        let mut insecure_seed = [0; 16];
        seeds.fill_bytes(&mut insecure_seed);
        Randomness { secure, insecure, insecure_seed: u128::from_le_bytes(insecure_seed) }
    }
}

/// What a request is known by. `headers` are without those that rules add.
pub(crate) fn request_digest(method: &str, url: &str, headers: &BTreeMap<&str, Vec<u8>>, body: &[u8]) -> Digest {
    Digest::of(&postcard::to_stdvec(&(method, url, headers, Digest::of(body))).expect("a request is plain data"))
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).and_then(|(_, value)| str::from_utf8(value).ok())
    }
}

impl Problem {
    /// Whether the same request is sure to meet the same end.
    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self.kind, Kind::Denied | Kind::PrivateAddress | Kind::RequestTooLarge)
    }
}

impl Kind {
    pub(crate) fn because(self, message: impl Into<String>) -> Problem {
        Problem { kind: self, message: message.into(), is_noted: false }
    }
}

fn write_bytes<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn read_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    <&[u8]>::deserialize(deserializer).map(Bytes::copy_from_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As format 1 stored it, for a script that got a reply, lost another, and was stopped at a payment.
    const STORED: &str = "\
        67c4f936f1cef4ce9b3b4df39f9e15aaf35d924f5912958a3566906a9d9ac2d401f9d7ccbd81f9c0fb1801c8a3851702\
        b2fbbe804482e8d68f41c320ab535081da83721751ec54073832225e1256bad4000100c801010e636f6e74656e742d6c\
        656e6774680132023137b3b061fd382de6fa2d74623d0139233877a1c2916db1d4ac109c3c725c7aae91000101053f6e\
        6f2077686f6c65207265706c792063616d653a20636f6e6e656374696f6e20636c6f736564206265666f7265206d6573\
        7361676520636f6d706c6574656401012c70a1e68b5eccb7f74330ea0c01c1e8d752842210590b158f715abbfebfa520";

    fn stored() -> Recording {
        Recording::decode(&hex::decode(STORED).unwrap()).unwrap()
    }

    #[test]
    fn a_stored_recording_reads_and_is_written_the_same() {
        let recording = stored();
        assert_eq!(hex::encode(recording.encode()), STORED);
        assert_eq!((recording.wall[0] / 1_000_000, recording.monotonic[0]), (1_798_910_734_083, 48_320_968));
        let [(first, Some(Ok(reply))), (_, Some(Err(problem)))] = &recording.exchanges[..] else { panic!() };
        assert!(!first.was_approved);
        assert_eq!((reply.status, reply.header("content-length"), &*reply.body), (200, Some("2"), &b"17"[..]));
        assert_eq!((problem.kind, problem.is_noted), (Kind::CutOff, true));
    }

    #[test]
    fn each_kind_of_problem_keeps_its_byte() {
        use Kind::*;
        let kinds = [
            Denied,
            PrivateAddress,
            UnknownName,
            NoConnection,
            TimedOut,
            CutOff,
            RequestTooLarge,
            ReplyTooLarge,
            Other,
            Abandoned,
        ];
        assert_eq!(postcard::to_stdvec(&kinds).unwrap(), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    }

    #[test]
    fn a_seed_gives_the_same_bytes() {
        let Randomness { mut secure, mut insecure, insecure_seed } = stored().randomness();
        assert_eq!((secure.next_u64(), insecure.next_u64()), (0x3b5d8c9562aa05fc, 0xfd9218bbb9291b27));
        assert_eq!(insecure_seed, 0x91188f5e17b3359b90d4acf6dfd5e13d);
    }

    #[test]
    fn a_request_keeps_its_digest() {
        let headers = [("accept", "*/*"), ("content-type", "text/plain;charset=UTF-8"), ("user-agent", "wasmstep")];
        let headers = headers.map(|(name, value)| (name, value.into())).into();
        let body = br#"[17,1798910734083,0.6240831712333793,"beb0859e-7165-4389-bfff-f943179d1744",48.320968]"#;
        assert_eq!(stored().asked, Some(request_digest("POST", "http://127.0.0.1:18787/pay", &headers, body)));
    }
}
