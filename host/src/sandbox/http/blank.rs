//! Takes secrets out of replies, however a server that echoes one has spelt it.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use parking_lot::Mutex;
use regex::bytes::{NoExpand, Regex, RegexBuilder};

use super::message::{Kind, Problem};
use crate::Digest;
use crate::keyed::Lru;
use crate::workflow::access::{SecretName, Secrets};

const BLANK: &[u8] = b"[secret]";
/// Anything shorter turns up by chance in most replies, which blanking would ruin.
const MIN_BYTES_IF_SENT: usize = 4;
const MIN_BYTES_OTHERWISE: usize = 8;
/// A longer secret is looked for piece by piece, which bounds the size of a pattern.
const PIECE_BYTES: usize = 256;
const KEPT_PATTERNS: usize = 256;

/// Compiled patterns, by the digest of what they find.
pub(super) struct Patterns(Mutex<Lru<Arc<Regex>>>);

/// Blanks the secrets of one run.
pub(super) struct Blanker(Vec<(String, Arc<Regex>)>);

impl Patterns {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Lru::new(KEPT_PATTERNS << 20)))
    }

    /// Covers every secret in reach, not just those that this step `sends`: a server may repeat what another sent.
    pub(super) fn blanker(&self, secrets: &Secrets, sends: &[SecretName]) -> Result<Blanker, Problem> {
        let at_least = |length| move |secret: &&str| secret.len() >= length;
        let sent = sends.iter().filter_map(|name| secrets.get(name)).map(str::trim).filter(at_least(MIN_BYTES_IF_SENT));
        let all = secrets.host.values().chain(secrets.tenant.values()).map(|secret| secret.trim());
        let mut pieces: Vec<_> = sent.chain(all.filter(at_least(MIN_BYTES_OTHERWISE))).flat_map(pieces).collect();
        // Longest first, in case one holds another.
        pieces.sort_unstable_by_key(|piece| (std::cmp::Reverse(piece.len()), *piece));
        pieces.dedup();
        let patterns = pieces.into_iter().map(|piece| Ok((piece.to_ascii_lowercase(), self.pattern(piece)?)));
        patterns.collect::<Result<_, _>>().map(Blanker)
    }

    fn pattern(&self, secret: &str) -> Result<Arc<Regex>, Problem> {
        let key = Digest::of(secret.as_bytes());
        if let Some(pattern) = self.0.lock().get(&key) {
            return Ok(pattern);
        }
        // The error would quote the pattern.
        let pattern = RegexBuilder::new(&spellings(secret)).unicode(false).dfa_size_limit(1 << 20).build();
        let pattern = Arc::new(pattern.map_err(|_| Kind::Other.because("replies cannot be searched for a secret"))?);
        self.0.lock().insert(key, pattern.clone(), 1 << 20);
        Ok(pattern)
    }
}

impl Blanker {
    pub(super) fn is_idle(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn blank<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.0.iter().fold(Cow::Borrowed(text), |text, (_, pattern)| {
            match pattern.replace_all(&text, NoExpand(BLANK)) {
                Cow::Owned(blanked) => Cow::Owned(blanked),
                Cow::Borrowed(_) => text,
            }
        })
    }

    /// Header names arrive in lower case, and have no room for a blank.
    pub(super) fn is_in_name(&self, name: &str) -> bool {
        self.0.iter().any(|(lower_case, pattern)| name.contains(lower_case) || pattern.is_match(name.as_bytes()))
    }
}

fn pieces(mut secret: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = if secret.len() < 2 * PIECE_BYTES { secret.len() } else { secret.floor_char_boundary(PIECE_BYTES) };
        let piece;
        (piece, secret) = secret.split_at(end);
        (end > 0).then_some(piece)
    })
}

/// A pattern for the secret with any of its characters escaped, in hexadecimal, and inside any base 64 text.
fn spellings(secret: &str) -> String {
    let mut ways = vec![secret.chars().map(escapes).collect(), format!("(?i:{})", hex::encode(secret))];
    for before in 0..3_usize {
        // The digits at either end also depend on the neighbouring bytes.
        let digits = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..before], secret.as_bytes()].concat());
        let certain = &digits[(before * 8).div_ceil(6)..(before + secret.len()) * 8 / 6];
        let digit = |digit| match digit {
            '+' => format!("(?:-|{})", escapes(digit)),
            '/' => format!("(?:_|{})", escapes(digit)),
            _ => digit.into(),
        };
        ways.push(certain.chars().map(digit).collect());
    }
    ways.join("|")
}

/// A character as it is, or as a URL, JSON or HTML would have it, once or several times over.
fn escapes(character: char) -> String {
    let utf8 = character.to_string().into_bytes();
    let itself: String = utf8.iter().map(|byte| format!(r"\x{byte:02x}")).collect();
    let mut escapes: Vec<String> = vec![
        utf8.iter().map(|byte| format!("%(?:25)*{byte:02x}")).collect(),
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u{unit:04x}")).collect(),
    ];
    if !character.is_ascii_alphanumeric() {
        escapes.extend([format!(r"\\+{itself}"), format!("&#0*{0};|&#x0*{0:x};", u32::from(character))]);
    }
    let named = match character {
        ' ' => r"\+",
        '\n' => r"\\+n",
        '\r' => r"\\+r",
        '\t' => r"\\+t",
        '&' => "&amp;",
        '<' => "&lt;",
        '>' => "&gt;",
        '"' => "&quot;",
        '\'' => "&apos;",
        _ => "",
    };
    escapes.extend((!named.is_empty()).then(|| named.into()));
    format!("(?:(?i:{})|{itself})", escapes.join("|"))
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

    use super::*;

    fn blanked(secrets: &[&str], text: &str) -> String {
        let host = Arc::new(secrets.iter().map(|secret| (secret.to_string(), secret.to_string())).collect());
        let sends = [SecretName::Host(secrets[0].into())];
        let blanker = Patterns::new().blanker(&Secrets { host, ..Secrets::default() }, &sends).unwrap();
        String::from_utf8(blanker.blank(text.as_bytes()).into()).unwrap()
    }

    #[test]
    fn escaping_hides_no_secret() {
        let secret = r#"k3y/+ "é😀"&%\x"#;
        let json = |text: &str| serde_json::to_string(text).unwrap().split_off(1).strip_suffix('"').unwrap().to_owned();
        let percent = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        for spelling in [
            secret.into(),
            json(secret),
            json(&json(secret).replace('/', r"\/")),
            secret.encode_utf16().map(|unit| format!(r"\u{unit:04X}")).collect(),
            percent(secret).replace("%20", "+"),
            percent(&percent(secret).to_lowercase()),
            secret.replace('&', "&amp;").replace('"', "&quot;").replace('/', "&#x2F;").replace('+', "&#43;"),
            hex::encode_upper(secret),
        ] {
            assert_eq!(blanked(&[secret], &format!("<{spelling}>")), "<[secret]>", "{spelling}");
        }
    }

    #[test]
    fn base_64_hides_none_wherever_it_starts() {
        let secret = "sk_???>>>~~~0123456789";
        for before in ["", "B", "Be", "Bearer "] {
            for digits in [BASE64_STANDARD, BASE64_URL_SAFE] {
                let left = blanked(&[secret], &digits.encode(format!("{before}{secret}!")));
                assert!(left.contains("[secret]") && left.len() < 24, "{left}");
            }
        }
    }

    #[test]
    fn long_secrets_and_secrets_inside_others_go_whole() {
        let long: String = (0..900).map(|n| format!("{n}-")).collect();
        assert_eq!(blanked(&[&long], &long).replace("[secret]", ""), "");
        assert_eq!(blanked(&["abcdefgh", "abcdefgh-ijkl"], "abcdefgh-ijkl abcdefgh"), "[secret] [secret]");
    }

    #[test]
    fn a_short_secret_is_blanked_only_for_the_step_that_sends_it() {
        assert_eq!(blanked(&["1234", "true"], "1234 is true"), "[secret] is true");
    }
}
