//! What a file imports and exports, read from the start of its bytecode, so that QuickJS is the only parser.
//!
//! The layout is that of `JS_WriteObjectAtoms` and `JS_WriteModule` in `quickjs.c`.

use std::collections::BTreeMap;

use rquickjs::{Ctx, Result, qjs};

use crate::bytecode;

/// The name under which a whole namespace is imported.
pub const NAMESPACE: &str = "*";
/// A version and a checksum.
const HEADER: usize = 5;

/// A name in another module, which is known by its place in [`Outline::requests`].
pub type Binding = (usize, String);

#[derive(Default)]
pub struct Outline {
    /// The specifiers of its `import` and `export … from` statements.
    pub requests: Vec<String>,
    pub imports: Vec<Binding>,
    /// Each name, and where it is from if it is only passed on.
    pub exports: BTreeMap<String, Option<Binding>>,
    /// The requests of `export *`.
    pub stars: Vec<usize>,
    pub awaits: bool,
}

pub struct Reader<'a, 'js> {
    ctx: &'a Ctx<'js>,
    rest: &'a [u8],
    /// The names and string literals of the code, but for those that QuickJS always has.
    atoms: Vec<String>,
}

impl<'a, 'js> Reader<'a, 'js> {
    pub fn new(ctx: &'a Ctx<'js>, bytecode: &'a [u8]) -> Self {
        let mut reader = Self { ctx, rest: &bytecode[HEADER..], atoms: Vec::new() };
        reader.atoms = (0..reader.number()).map(|_| reader.string()).collect();
        reader
    }

    /// Whether `text` is a string in the code, and not only in a comment or inside another string.
    pub fn has_literal(&self, text: &str) -> bool {
        let raw = self.ctx.as_raw().as_ptr();
        // SAFETY: the length is the text's own, and the atom is freed once.
        let is_predefined = || unsafe {
            let atom = qjs::JS_NewAtomLen(raw, text.as_ptr().cast(), text.len() as _);
            qjs::JS_FreeAtom(raw, atom);
            atom < qjs::JS_ATOM_END as qjs::JSAtom
        };
        self.atoms.iter().any(|atom| atom == text) || is_predefined()
    }

    /// Only for the bytecode of an ES module.
    pub fn outline(mut self) -> Result<Outline> {
        let (_tag, _name) = (self.byte(), self.number());
        let mut outline = Outline::default();
        for _ in 0..self.number() {
            outline.requests.push(self.atom()?);
        }
        for _ in 0..self.number() {
            let (is_local, index) = (self.byte() == 0, self.number());
            let from = if is_local { None } else { Some((index, self.atom()?)) };
            outline.exports.insert(self.atom()?, from);
        }
        outline.stars = (0..self.number()).map(|_| self.number()).collect();
        for _ in 0..self.number() {
            let (_variable, name, request) = (self.number(), self.atom()?, self.number());
            outline.imports.push((request, name));
        }
        outline.awaits = self.byte() != 0;
        Ok(outline)
    }

    fn take(&mut self, count: usize) -> &'a [u8] {
        self.rest.split_off(..count).expect("the bytecode is whole")
    }

    fn byte(&mut self) -> u8 {
        self.take(1)[0]
    }

    /// LEB128, which postcard also writes.
    fn number(&mut self) -> usize {
        let number: u32;
        (number, self.rest) = postcard::take_from_bytes(self.rest).expect("the bytecode is whole");
        number as usize
    }

    fn string(&mut self) -> String {
        let (_kind, size) = (self.byte(), self.number());
        if size & 1 == 0 {
            return self.take(size >> 1).iter().copied().map(char::from).collect();
        }
        let units = self.take(size & !1).as_chunks().0.iter().copied().map(u16::from_le_bytes);
        char::decode_utf16(units).map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }

    fn atom(&mut self) -> Result<String> {
        let number = self.number();
        let (index, is_integer) = (number >> 1, number & 1 == 1);
        match index.checked_sub(qjs::JS_ATOM_END as usize) {
            _ if is_integer => Ok(index.to_string()),
            Some(own) => Ok(self.atoms[own].clone()),
            // SAFETY: a predefined atom is always live, and the string is new.
            None => unsafe { bytecode::owned(self.ctx, qjs::JS_AtomToString(self.ctx.as_raw().as_ptr(), index as _)) }?
                .get(),
        }
    }
}
