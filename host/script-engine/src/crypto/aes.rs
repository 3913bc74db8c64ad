//! AES and its modes. The crates for the modes fix the sizes of key, nonce and counter at compile time, and GCM's
//! takes only whole messages. Scripts choose the sizes, and `node:crypto` streams.

use aes::cipher::consts::U16;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Aes192, Aes256, Block};
use aes_kw::{AesKw, InnerInit};
use ghash::GHash;
use ghash::universal_hash::UniversalHash;
use rquickjs::{Object, Result};

use super::kdf::xor;
use super::values::{Data, Fallible, Handle, Native, Thrown};
use crate::host::add;

const BLOCK: usize = 16;

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "startCipher", |mode: String, key: Data, iv: Data, decrypts, counter_bits| {
        Thrown(Cipher::new(&mode, &key, &iv, decrypts, counter_bits).map(Native))
    })?;
    add(host, "authenticate", |cipher: Handle<Cipher>, data: Data| {
        if let Mode::Gcm(_, tag) = &mut cipher.borrow_mut().0.mode {
            tag.add(Section::Associated, &data);
        }
    })?;
    add(host, "updateCipher", |cipher: Handle<Cipher>, data: Data, padded| {
        Data(cipher.borrow_mut().0.update(data.0, padded))
    })?;
    add(host, "finishCipher", |cipher: Handle<Cipher>, padded| Thrown(cipher.borrow_mut().0.finish(padded).map(Data)))?;
    add(host, "wrapKey", |key: Data, data: Data, unwraps| Thrown(aes(&key).and_then(|aes| aes.wrap(&data, unwraps))))
}

/// AES with a key of any size. It takes whole blocks.
trait Aes {
    fn encrypt(&self, blocks: &mut [u8]);
    fn decrypt(&self, blocks: &mut [u8]);
    /// RFC 3394.
    fn wrap(&self, data: &[u8], unwraps: bool) -> Fallible<Data>;
}

impl<C: BlockCipherEncrypt<BlockSize = U16> + BlockCipherDecrypt + Clone> Aes for C {
    fn encrypt(&self, blocks: &mut [u8]) {
        self.encrypt_blocks(Block::slice_as_chunks_mut(blocks).0);
    }

    fn decrypt(&self, blocks: &mut [u8]) {
        self.decrypt_blocks(Block::slice_as_chunks_mut(blocks).0);
    }

    fn wrap(&self, data: &[u8], unwraps: bool) -> Fallible<Data> {
        if !data.len().is_multiple_of(8) || data.len() < if unwraps { 24 } else { 16 } {
            return Err("AES-KW wraps only keys of 16 bytes or more, in multiples of 8".into());
        }
        let (wrapper, mut room) = (AesKw::inner_init(self.clone()), vec![0; data.len() + 8]);
        let result = if unwraps { wrapper.unwrap_key(data, &mut room) } else { wrapper.wrap_key(data, &mut room) };
        Ok(result.map_err(|_| "the wrapped key was changed, or wrapped with another key")?.into())
    }
}

fn aes(key: &[u8]) -> Fallible<Box<dyn Aes>> {
    fn sized<C: Aes + KeyInit + 'static>(key: &[u8]) -> Option<Box<dyn Aes>> {
        Some(Box::new(C::new_from_slice(key).ok()?))
    }
    let aes = sized::<Aes128>(key).or_else(|| sized::<Aes192>(key)).or_else(|| sized::<Aes256>(key));
    Ok(aes.ok_or("an AES key has 128, 192 or 256 bits")?)
}

pub struct Cipher {
    aes: Box<dyn Aes>,
    decrypts: bool,
    mode: Mode,
}

enum Mode {
    /// CBC, which has the last block of ciphertext, or ECB.
    Blocks {
        previous: Option<[u8; BLOCK]>,
        pending: Vec<u8>,
    },
    Ctr(Keystream),
    Gcm(Keystream, Box<Tag>),
}

impl Cipher {
    pub fn new(mode: &str, key: &[u8], iv: &[u8], decrypts: bool, counter_bits: u32) -> Fallible<Self> {
        let aes = aes(key)?;
        let iv_block = || <[u8; BLOCK]>::try_from(iv).map_err(|_| "the initialization vector must have 16 bytes");
        let mode = match mode {
            "ecb" => Mode::Blocks { previous: None, pending: Vec::new() },
            "cbc" => Mode::Blocks { previous: Some(iv_block()?), pending: Vec::new() },
            "ctr" => Mode::Ctr(Keystream::new(iv_block()?, counter_bits)),
            _ => gcm(&*aes, iv)?,
        };
        Ok(Self { aes, decrypts, mode })
    }

    pub fn update(&mut self, mut data: Vec<u8>, padded: bool) -> Vec<u8> {
        let aes = &*self.aes;
        match &mut self.mode {
            Mode::Blocks { previous, pending } => {
                data.splice(..0, pending.drain(..));
                // The last block may be the one with the padding.
                let ready = data.len().saturating_sub(usize::from(padded && self.decrypts));
                *pending = data.split_off(ready - ready % BLOCK);
                run_blocks(aes, self.decrypts, previous, &mut data);
            }
            Mode::Ctr(keystream) => keystream.apply(aes, &mut data),
            Mode::Gcm(keystream, tag) if self.decrypts => {
                tag.add(Section::Ciphertext, &data);
                keystream.apply(aes, &mut data);
            }
            Mode::Gcm(keystream, tag) => {
                keystream.apply(aes, &mut data);
                tag.add(Section::Ciphertext, &data);
            }
        }
        data
    }

    /// The last of the output or, for GCM, the tag.
    pub fn finish(&mut self, padded: bool) -> Fallible<Vec<u8>> {
        let mut last = match &mut self.mode {
            Mode::Blocks { pending, .. } => std::mem::take(pending),
            Mode::Ctr(_) => return Ok(Vec::new()),
            Mode::Gcm(_, tag) => return Ok(tag.finish().to_vec()),
        };
        if padded && !self.decrypts {
            last.resize(BLOCK, (BLOCK - last.len()) as u8);
        }
        if last.len() != BLOCK && (padded || !last.is_empty()) {
            return Err("wrong final block length".into());
        }
        let mut last = self.update(last, false);
        if padded && self.decrypts {
            let count = last[BLOCK - 1];
            let padding = last.split_off(BLOCK.saturating_sub(count.into()));
            if !(1..=BLOCK).contains(&count.into()) || padding.iter().any(|&byte| byte != count) {
                return Err("bad decrypt".into());
            }
        }
        Ok(last)
    }
}

fn run_blocks(aes: &dyn Aes, decrypts: bool, previous: &mut Option<[u8; BLOCK]>, data: &mut [u8]) {
    match previous {
        None if decrypts => aes.decrypt(data),
        None => aes.encrypt(data),
        Some(previous) if decrypts => {
            let chain = [previous, &*data].concat();
            aes.decrypt(data);
            xor(data, &chain);
            previous.copy_from_slice(&chain[data.len()..]);
        }
        Some(previous) => {
            // The crate encrypts four blocks in much less time than one, so each goes with three idle ones.
            let mut batch = [0; 4 * BLOCK];
            for block in data.as_chunks_mut::<BLOCK>().0 {
                xor(block, previous);
                batch[..BLOCK].copy_from_slice(block);
                aes.encrypt(&mut batch);
                block.copy_from_slice(&batch[..BLOCK]);
                *previous = *block;
            }
        }
    }
}

struct Keystream {
    block: u128,
    /// The bits of the block that count.
    mask: u128,
    unused: Vec<u8>,
}

impl Keystream {
    fn new(block: [u8; BLOCK], counter_bits: u32) -> Self {
        Self { block: u128::from_be_bytes(block), mask: u128::MAX >> (128 - counter_bits), unused: Vec::new() }
    }

    fn apply(&mut self, aes: &dyn Aes, data: &mut [u8]) {
        for chunk in data.chunks_mut(64 * BLOCK) {
            let ready = self.unused.len();
            while self.unused.len() < chunk.len() {
                self.unused.extend_from_slice(&self.block.to_be_bytes());
                self.block = (self.block & !self.mask) | (self.block.wrapping_add(1) & self.mask);
            }
            aes.encrypt(&mut self.unused[ready..]);
            xor(chunk, &self.unused);
            self.unused.drain(..chunk.len());
        }
    }
}

/// NIST SP 800-38D, section 7.1.
fn gcm(aes: &dyn Aes, iv: &[u8]) -> Fallible<Mode> {
    let mut key = Block::default();
    aes.encrypt(&mut key);
    let new_tag = || Tag { hash: GHash::new(&key), partial: Vec::new(), bits: [0; 2], mask: [0; BLOCK] };
    let mut first = 1u128.to_be_bytes();
    match iv.len() {
        0 => return Err("the initialization vector is empty".into()),
        12 => first[..12].copy_from_slice(iv),
        _ => {
            let mut hash = new_tag();
            hash.add(Section::Ciphertext, iv);
            first = hash.finish();
        }
    }
    let (mut keystream, mut tag) = (Keystream::new(first, 32), new_tag());
    keystream.apply(aes, &mut tag.mask);
    Ok(Mode::Gcm(keystream, Box::new(tag)))
}

/// What GCM authenticates, in this order.
#[derive(Clone, Copy, PartialEq)]
enum Section {
    Associated,
    Ciphertext,
}

struct Tag {
    hash: GHash,
    /// Less than a block.
    partial: Vec<u8>,
    /// The length of each section.
    bits: [u64; 2],
    mask: [u8; BLOCK],
}

impl Tag {
    fn add(&mut self, section: Section, data: &[u8]) {
        if section == Section::Ciphertext && self.bits[section as usize] == 0 {
            self.flush();
        }
        self.bits[section as usize] += data.len() as u64 * 8;
        let (head, rest) = data.split_at(data.len().min(BLOCK - self.partial.len()));
        self.partial.extend_from_slice(head);
        if self.partial.len() == BLOCK {
            self.flush();
            let (whole, tail) = rest.split_at(rest.len() - rest.len() % BLOCK);
            self.hash.update_padded(whole);
            self.partial.extend_from_slice(tail);
        }
    }

    fn flush(&mut self) {
        self.hash.update_padded(&self.partial);
        self.partial.clear();
    }

    fn finish(&mut self) -> [u8; BLOCK] {
        self.flush();
        self.hash.update_padded(self.bits.map(u64::to_be_bytes).as_flattened());
        let mut tag = self.mask;
        xor(&mut tag, &self.hash.clone().finalize());
        tag
    }
}
