//! Damaged journals, with and without a checksum that gives the damage away.

use std::sync::Arc;

use futures::FutureExt;
use rand::RngExt;
use rand::rngs::SmallRng;

use super::*;
use crate::fuzz::{cases, inspect, mutate, played};
use crate::run::{Machine, random_plan};
use crate::{ErrorCode, MemoryStore};

const BYTES: &[u8] = &[0, 1, 2, 3, 5, 8, 12, b'"', b'[', 0x7f, 0x80, 0xff];

/// Damage under a fresh checksum, to what was encoded, to its envelope, or to the compressed form.
fn damage(random: &mut SmallRng, sealed: &[u8]) -> Bytes {
    let edited = mutate(random, sealed.to_vec(), BYTES);
    assert!(edited == sealed || unseal(&edited).is_none(), "the checksum lets damage through");
    let envelope = unseal(sealed).unwrap();
    match random.random_range(0..4) {
        0 => {
            let packed = mutate(random, sealed[CHECKSUM..].to_vec(), BYTES);
            [&Digest::of(&packed).0[..CHECKSUM], &packed].concat().into()
        }
        1 => seal(&mutate(random, envelope, BYTES)),
        _ => {
            let Envelope { chunks, inline } = postcard::from_bytes(&envelope).unwrap();
            seal(&postcard::to_stdvec(&Envelope { chunks, inline: &mutate(random, inline.to_vec(), BYTES) }).unwrap())
        }
    }
}

fn accepted<T>(reading: impl Future<Output = Result<T>>) -> Option<T> {
    reading.now_or_never().unwrap().map_err(|error| assert_eq!(error.code, ErrorCode::StoreFailed)).ok()
}

#[test]
fn a_damaged_segment_is_refused_or_leaves_a_sound_machine() {
    cases(300, |random| {
        let (plan, mut journal) = (Arc::new(random_plan(random)), Journal::default());
        let (original, entries) = played(random, &plan);
        entries[1..].iter().for_each(|entry| journal.push(entry));
        let segment = damage(random, &journal.take_segment());
        let Some(read) = accepted(journal.read_segment(&MemoryStore::default(), "r", &segment)) else { return false };
        let mut machine = Machine::new("r".into(), original.version(), plan, original.start().clone());
        entries.into_iter().take(1).chain(read).for_each(|entry| machine.apply(entry));
        inspect(&machine);
        true
    });
}

#[test]
fn a_damaged_checkpoint_is_refused_or_decodes() {
    cases(300, |random| {
        let (plan, mut journal) = (Arc::new(random_plan(random)), Journal::default());
        journal.encode(&(State::FORMAT, played(random, &plan).0.state()));
        let checkpoint = damage(random, &journal.take_encoded());
        accepted(journal.read_checkpoint(&MemoryStore::default(), "r", &checkpoint)).is_some()
    });
}
