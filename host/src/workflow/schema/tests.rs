use super::*;

fn schemas(text: &str) -> Result<Schemas, String> {
    Schema::new(text.parse().unwrap()).map(|schema| Schemas(vec![schema]))
}

fn miss(schema: &str, value: &str) -> String {
    schemas(schema).unwrap().check(&value.parse().unwrap()).unwrap_err()
}

/// `count` definitions, each made by `link` from a reference to the next.
fn linked(count: usize, link: impl Fn(String) -> String, last: &str) -> String {
    let definitions =
        (0..count).map(|n| format!(r#""d{n}":{},"#, link(format!(r##"{{"$ref":"#/$defs/d{}"}}"##, n + 1))));
    format!(r##"{{"$ref":"#/$defs/d0","$defs":{{{}"d{count}":{last}}}}}"##, definitions.collect::<String>())
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + "1" + &"]".repeat(depth)
}

#[test]
fn a_miss_names_its_places_but_no_value() {
    let schema = r#"{"required":["id"],"properties":{"rows":{"items":{"anyOf":[{"type":"number"},{"type":"null"}]}}}}"#;
    let message = miss(schema, r#"{"rows":[1,"private"]}"#);
    assert!(message.contains("\"id\"") && message.contains("at /rows/1") && !message.contains("private"), "{message}");
    assert!(miss(r#"{"additionalProperties":false}"#, &format!(r#"{{"{}":1}}"#, "k".repeat(9999))).len() < 1000);
}

#[test]
fn references_of_every_kind_resolve() {
    for schema in [
        r##"{"$id":"https://example.com/a","$ref":"#/$defs/s","$defs":{"s":{"type":"string"}}}"##,
        r##"{"$id":"a","$ref":"#s","$defs":{"s":{"$anchor":"s","type":"string"}}}"##,
        r##"{"$id":"https://example.com/a","$ref":"b","$defs":{"s":{"$id":"b","type":"string"}}}"##,
        r##"{"$schema":"http://json-schema.org/draft-07/schema#","$ref":"#/definitions/s","definitions":{"s":{"type":"string"}}}"##,
        r#"{"$ref":"https://json-schema.org/draft/2020-12/schema"}"#,
    ] {
        assert!(miss(schema, "1").contains("type"), "{schema}");
    }
}

#[test]
fn no_schema_can_overflow_the_stack() {
    assert!(schemas(&linked(500, |next| next, "true")).unwrap_err().contains("flatten"));
    assert!(schemas(r##"{"allOf":[{"$ref":"#"}]}"##).unwrap_err().contains("itself"));
    let deepest = linked(23, |next| next, r##"{"type":"array","items":{"$ref":"#/$defs/d0"}}"##);
    assert!(miss(&deepest, &nested(64)).contains("/0/0"));
}

#[test]
fn patterns_share_a_budget() {
    let patterns = |count| format!(r#"{{"allOf":[{}true]}}"#, r#"{"pattern":"^(\\p{L}+ ){1,50}x$"},"#.repeat(count));
    assert!(schemas(&patterns(2)).is_ok());
    assert!(schemas(&patterns(1000)).is_err());
}

#[test]
fn no_miss_takes_long_to_explain() {
    let doubling = r##"{"type":"array","anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}"##;
    assert!(miss(doubling, &nested(3)).contains("anyOf"));
    assert!(miss(doubling, &nested(60)).contains("too large"));
    assert_eq!(
        miss(r#"{"items":{"type":"string"}}"#, &format!("[{}1]", "1,".repeat(600_000))).matches("at /").count(),
        1
    );
}

#[test]
fn a_long_list_of_required_keys_means_what_a_short_one_does() {
    for count in [3, required::LONG + 1] {
        let names = Vec::from_iter((0..count).map(|n| format!("k{n}")));
        let properties = serde_json::Map::from_iter(names.iter().map(|name| (name.clone(), serde_json::json!({}))));
        let all_but_first: String = names[1..].iter().map(|name| format!(r#""{name}":1,"#)).collect();
        for others in [true, false] {
            let schema =
                serde_json::json!({ "required": names, "properties": properties, "additionalProperties": others });
            let check = |value: &str| schemas(&schema.to_string()).unwrap().check(&value.parse().unwrap());
            assert_eq!(check(&format!(r#"{{{all_but_first}"\u006b0":null}}"#)), Ok(()));
            assert_eq!(check("[]"), Ok(()));
            assert_eq!(check(&format!(r#"{{{all_but_first}"k1":2}}"#)), Err(r#""k0" is a required property"#.into()));
        }
    }
}

#[test]
fn formats_mean_the_same_in_every_draft() {
    for draft in [
        "",
        r#""$schema":"http://json-schema.org/draft-04/schema#","#,
        r#""$schema":"http://json-schema.org/draft-07/schema#","#,
        r#""$schema":"https://json-schema.org/draft/2019-09/schema","#,
        r#""$schema":"https://json-schema.org/draft/2020-12/schema","#,
    ] {
        let check = |keywords: &str, text| schemas(&format!("{{{draft}{keywords}}}")).unwrap().check(&Json::of(text));
        for (format, good) in [
            ("email", "a@example.com"),
            ("date-time", "2030-01-31T09:00:00Z"),
            ("duration", "P1D"),
            ("json-pointer", "/a"),
            ("uuid", "00000000-0000-4000-8000-000000000000"),
        ] {
            let keywords = format!(r#""format":"{format}""#);
            assert_eq!(check(&keywords, good), Ok(()), "{draft}");
            assert!(check(&keywords, "?").is_err_and(|why| why.contains(format)), "{draft} {format}");
        }
        for note in
            [r#""format":"uint32""#, r#""contentEncoding":"base64""#, r#""contentMediaType":"application/json""#]
        {
            assert_eq!(check(note, "?"), Ok(()), "{draft} {note}");
        }
    }
}

#[test]
fn the_key_that_serde_json_reserves_is_checked_like_any_other() {
    let with_key = |text: &str| text.replace("KEY", r#""$serde_json::private::RawValue""#);
    let check =
        |schema: &str, value: &str| schemas(&with_key(schema)).unwrap().check(&with_key(value).parse().unwrap());
    let schema = r#"{"properties":{KEY:{"type":"string"}}}"#;
    assert_eq!(check(schema, r#"{KEY:"a"}"#), Ok(()));
    assert!(check(schema, "{KEY:1}").unwrap_err().starts_with("at /$serde_json"));
    assert!(check(r#"{"const":{KEY:"1"}}"#, "1").is_err());
    let many = Vec::from_iter((0..40).map(|n| format!("{{KEY:{n}}}"))).join(",");
    assert_eq!(check(r#"{"uniqueItems":true}"#, &format!("[{many}]")), Ok(()));
}

#[test]
fn a_number_that_no_float_holds_is_named_as_the_cause() {
    assert!(miss(r#"{"type":"object"}"#, r#"{"n":1e400}"#).contains("cannot be checked, as the number at /n is too"));
    assert!(schemas(r#"{"maximum":1e400}"#).unwrap_err().contains("the number at /maximum is too large"));
}
