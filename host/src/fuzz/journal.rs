//! Damaged segments, with and without a checksum that gives the damage away.

use std::sync::Arc;

use bytes::Bytes;
use rand::RngExt;
use rand::rngs::SmallRng;

use super::{cases, inspect, mutate, played};
use crate::Digest;
use crate::format::{Document, seal, unseal};
use crate::run::{Disk, Journal, Machine, random_plan};

const BYTES: &[u8] = &[0, 1, 2, 3, 5, 8, 12, b'"', b'[', 0x7f, 0x80, 0xff];

/// Damage under a fresh checksum, to what was encoded or to its compressed form.
fn damage(random: &mut SmallRng, stored: &[u8]) -> Bytes {
    let edited = mutate(random, stored.to_vec(), BYTES);
    assert!(edited == stored || Document::open(&edited).is_none(), "the checksum lets damage through");
    let (version, sealed) = stored.split_at(1);
    if random.random_ratio(1, 4) {
        let packed = mutate(random, sealed[8..].to_vec(), BYTES);
        return [version, &Digest::of(&packed).0[..8], &packed].concat().into();
    }
    seal(version, &mutate(random, unseal(sealed).unwrap(), BYTES))
}

#[test]
fn a_damaged_segment_is_refused_or_decodes() {
    cases(600, |random| {
        let (plan, mut disk) = (Arc::new(random_plan(random)), Disk::default());
        let (original, entries) = played(random, &plan);
        let start = original.start().clone();
        let mut journal = Journal::new(Machine::new("r".into(), original.version(), plan.clone(), start, None));
        for entry in entries {
            journal.apply(entry);
            disk.write(&mut journal);
        }
        inspect(&disk.read(&plan).unwrap().machine);
        let last = disk.segments.pop().unwrap();
        disk.segments.push(damage(random, &last));
        disk.read(&plan).is_some()
    });
}
