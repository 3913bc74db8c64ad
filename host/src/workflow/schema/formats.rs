//! `format` and the `content…` keywords, which each draft of JSON Schema treats in its own way.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::json;

use super::{Options, Representation};

/// The formats that some draft lacks, each with the validator that 2020-12 has for it.
static LATER_FORMATS: [(&str, OnceLock<Validator>); 8] = [
    ("duration", OnceLock::new()),
    ("iri", OnceLock::new()),
    ("iri-reference", OnceLock::new()),
    ("json-pointer", OnceLock::new()),
    ("relative-json-pointer", OnceLock::new()),
    ("uri-reference", OnceLock::new()),
    ("uri-template", OnceLock::new()),
    ("uuid", OnceLock::new()),
];

/// Enforces `format`, and leaves `contentEncoding` and `contentMediaType` as notes, whatever `$schema` says.
pub(super) fn alike_in_every_draft<F: Representation>(options: Options<F>) -> Options<F> {
    let options = LATER_FORMATS.iter().fold(options, |options, (name, validator)| {
        let build = move || {
            let options = jsonschema::options().should_validate_formats(true);
            options.build(&json!({ "format": name })).expect("the schema is valid")
        };
        options.with_format(*name, move |text| validator.get_or_init(build).is_valid(&text.into()))
    });
    options
        .should_validate_formats(true)
        .without_content_encoding_support("base64")
        .without_content_media_type_support("application/json")
}
