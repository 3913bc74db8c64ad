//! HTTP rules and the templates in their headers. No request is sent.

use http::Method;

use super::{cases, mutated};
use crate::HttpRule;
use crate::workflow::access::{Grant, Target, Template};

#[test]
fn a_rule_that_is_accepted_is_stored_unchanged() {
    let samples = [
        r#""https://*.example.com:8443/v1/a%20b""#,
        r#"{"url": "http://[2001:db8::1]/x", "methods": ["get", "POST"], "rate": "100/5m", "approve": true}"#,
        r#"{"url": "https://bücher.example", "headers": {"x-key": "a ${secrets.A}", "n": 2}, "rate": "10 / s"}"#,
    ];
    cases(3000, |random| {
        let Ok(rule) = serde_json::from_str::<HttpRule>(&mutated(random, &samples)) else { return false };
        assert_eq!(serde_json::from_str::<HttpRule>(&serde_json::to_string(&rule).unwrap()).unwrap(), rule);
        true
    });
}

#[test]
fn no_spelling_of_a_url_leaves_its_rule_or_skips_an_approval() {
    let rules = r#"["https://*.example.com/v1", {"url": "https://api.example.com/v1/pay", "approve": true}]"#;
    let rules: Vec<HttpRule> = serde_json::from_str(rules).unwrap();
    let samples = [
        "https://api.example.com/v1/pay/7?to=a#b",
        "https://API.example.com:443/v1/x/../%70ay;v=1",
        "https://a.example.com/v1/%252e./admin",
        "http://example.com@example.org/v10\\..",
    ];
    cases(3000, |random| {
        let Ok(target) = Target::parse(&mutated(random, &samples)) else { return false };
        let Some(grant) = Grant::find(&rules, &Method::POST, &target) else { return false };
        let sent = percent_encoding::percent_decode_str(target.url().as_str()).decode_utf8_lossy();
        let url = url::Url::parse(&sent).unwrap();
        let is_under = |prefix| format!("{}/", url.path()).starts_with(prefix);
        assert!(url.scheme() == "https" && url.port().is_none() && is_under("/v1/"), "{sent}");
        assert!(url.domain().unwrap().ends_with(".example.com"), "{sent}");
        assert!(grant.needs_approval || url.domain() != Some("api.example.com") || !is_under("/v1/pay/"), "{sent}");
        true
    });
}

#[test]
fn no_reference_in_a_template_is_taken_for_text() {
    cases(3000, |random| {
        let text = mutated(random, &["Bearer ${secrets.KEY}", "$5 {${ tenant.a-b }}${secrets._}$"]);
        let Ok(template) = text.parse::<Template>() else { return false };
        assert_eq!(template.secrets().count(), text.matches("${").count(), "{text:?}");
        assert_eq!(template.to_string().parse(), Ok(template));
        true
    });
}
