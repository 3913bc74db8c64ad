use csv::{ReaderBuilder, Trim};
use data_import::{Batch, Contact, Rejection};
use schemars::JsonSchema;
use serde::Deserialize;
use wasmstep_sdk::{Error, Result, Step};

wasmstep_sdk::export!(Step::new(validate).description("Reads contacts from a CSV, and lists the rows that are unfit"));

#[derive(Deserialize, JsonSchema)]
struct Upload {
    /// Needs the column `email`, and may have `company` and `country`.
    csv: String,
}

fn validate(upload: Upload) -> Result<Batch> {
    let mut reader = ReaderBuilder::new().trim(Trim::All).from_reader(upload.csv.as_bytes());
    let headers: csv::StringRecord = reader.headers()?.iter().map(str::to_ascii_lowercase).collect();
    if !headers.iter().any(|name| name == "email") {
        return Err(Error::permanent("the CSV's first row must name a column `email`"));
    }
    reader.set_headers(headers);

    let mut batch = Batch { records: Vec::new(), rejected: Vec::new() };
    for (row, contact) in (2..).zip(reader.deserialize()) {
        match contact.map_err(Error::new).and_then(normalise) {
            Ok(contact) => batch.records.push(contact),
            Err(reason) => batch.rejected.push(Rejection { row, reason: reason.to_string() }),
        }
    }
    Ok(batch)
}

fn normalise(Contact { email, company, country }: Contact) -> Result<Contact> {
    if !email.split_once('@').is_some_and(|(user, domain)| !user.is_empty() && domain.contains('.')) {
        return Err(format!("`{email}` is no email address").into());
    }
    Ok(Contact { email: email.to_ascii_lowercase(), company, country: country.map(|code| code.to_ascii_uppercase()) })
}

#[test]
fn reads_a_file_as_a_spreadsheet_saves_it() {
    let batch =
        validate(Upload { csv: "\u{feff}Email,Country\r\n A@example.com ,de\r\nnobody,fr\r\n".into() }).unwrap();
    assert_eq!((batch.records[0].email.as_str(), batch.records[0].country.as_deref()), ("a@example.com", Some("DE")));
    assert_eq!(batch.rejected[0].row, 3);
}
