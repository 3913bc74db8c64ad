use base64::prelude::BASE64_URL_SAFE;
use futures::{FutureExt, TryStreamExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::*;

fn blanked(secrets: &[&str], text: &str) -> String {
    from(Origin::Service, secrets, text.as_bytes()).unwrap()
}

fn blanker(patterns: &Patterns, secrets: &[&str]) -> Blanker {
    let host = Arc::new(secrets.iter().map(|secret| (secret.to_string(), secret.to_string())).collect());
    patterns.blanker(&Secrets { host, ..Secrets::default() }, &[SecretName::Host(secrets[0].into())]).unwrap()
}

/// What comes out for each chunk, and at the end.
fn streamed<'a>(blanker: Blanker, chunks: impl IntoIterator<Item = &'a [u8]>) -> Option<Vec<Bytes>> {
    let chunks = stream::iter(chunks).map(|chunk| Ok(Bytes::copy_from_slice(chunk)));
    blanker.blank_stream(chunks).try_collect().now_or_never().unwrap().ok()
}

/// `None` if the text is withheld. A service's text has to give the same wherever it is cut.
fn from(origin: Origin, secrets: &[&str], text: &[u8]) -> Option<String> {
    let patterns = Patterns::new();
    let whole = blanker(&patterns, secrets).blank(text, origin).ok().map(Vec::from);
    if origin == Origin::Service {
        let stride = 1 + text.len() / 100;
        let halves = (0..text.len()).step_by(stride).map(|at| vec![&text[..at], &text[at..]]);
        for chunks in halves.chain([text.chunks(stride).collect()]) {
            let parts = streamed(blanker(&patterns, secrets), chunks.clone());
            assert_eq!(parts.map(|parts| parts.concat()), whole, "{chunks:?}");
        }
    }
    Some(String::from_utf8_lossy(&whole?).into())
}

#[test]
fn a_stream_holds_back_only_what_could_begin_a_secret() {
    let chunks = ["data: 1\n\n", "key sk-5", "1e0c2 sk", "y\n"].map(str::as_bytes);
    let parts = streamed(blanker(&Patterns::new(), &["sk-51e0c2"]), chunks).unwrap();
    assert_eq!(parts, ["data: 1\n\n", "key ", "[secret] ", "sky\n", ""]);
}

#[test]
fn a_stream_of_escapes_without_end_goes_on() {
    let chunk = [b'\\'; 10_000];
    let parts = streamed(blanker(&Patterns::new(), &["sk-0123456789-abcdefghij"]), [&chunk[..]; 3]).unwrap();
    assert!(!parts[1].is_empty() && parts.concat() == chunk.repeat(3));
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

#[test]
fn an_echo_is_blanked_however_short_or_plain_its_secret() {
    for secret in ["7", "ab", "abc", "k9z", "banana", "ollama", "open-sesame"] {
        for origin in [Origin::Service, Origin::Model, Origin::ModelServer] {
            let left = from(origin, &[secret], format!("Bearer {secret}, Bearer%20{secret}").as_bytes());
            assert_eq!(left.unwrap(), "Bearer [secret], Bearer%20[secret]");
        }
        assert!(blanked(&[secret], &BASE64_STANDARD.encode(format!("Bearer {secret}"))).contains("[secret]"));
    }
    assert_eq!(blanked(&["k9z"], r"k9z k9z\nk9z azl6"), r"[secret] [secret]\n[secret] [secret]");
    assert_eq!(from(Origin::ModelServer, &["abc"], b"wrong key: abc").unwrap(), "wrong key: [secret]");
}

#[test]
fn text_that_only_looks_like_a_secret_is_not_altered() {
    for (secret, text) in [("ab", "a table about 2"), ("1234", "912345"), ("ollama", "ollama is up"), ("", "a b")] {
        assert_eq!(blanked(&[secret], text), text);
    }
    for secret in ["7", "k9z", "banana", "ollama", "open-sesame"] {
        let answer = format!("Set the key to {secret}.");
        assert_eq!(from(Origin::Model, &[secret], answer.as_bytes()), Some(answer));
    }
    assert_eq!(from(Origin::Model, &["sk-51e0c2"], b"is sk-51e0c2").unwrap(), "is [secret]");
}

#[test]
fn a_reply_that_may_or_may_not_repeat_a_secret_is_withheld() {
    for (secret, text) in [("7", &br#"{"n":7}"#[..]), ("banana", b"a banana"), ("k9z", b"\xff k9z")] {
        assert_eq!(from(Origin::Service, &[secret], text), None, "{secret}");
    }
}
