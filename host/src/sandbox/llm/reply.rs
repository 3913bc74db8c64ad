//! What a chat server's reply means.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use crate::sandbox::http::Reply;
use crate::step::{Note, Reporter};
use crate::{FailureCode, Json, StepError, Tokens};

const QUOTED_BYTES: usize = 500;

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Choice {
    message: Json,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

/// The assistant's message, if it is a whole answer. Tokens are counted either way.
pub(super) fn message(reply: &Reply, reporter: &Reporter) -> Result<Json, StepError> {
    let completion = Json::parse(String::from_utf8_lossy(&reply.body)).and_then(|body| body.to::<Completion>());
    let Some(Completion { choices, usage }) = completion.ok().filter(|_| (200..300).contains(&reply.status)) else {
        return Err(error(reply));
    };
    if let Some(Usage { prompt_tokens, completion_tokens }) = usage {
        reporter
            .note(Note::Tokens(Tokens { input: prompt_tokens.unwrap_or(0), output: completion_tokens.unwrap_or(0) }));
    }
    let Choice { message, finish_reason } = choices.into_iter().next().ok_or_else(|| error(reply))?;
    let refusal =
        message.get("refusal").and_then(|refusal| refusal.to::<String>().ok()).filter(|text| !text.is_empty());
    match (refusal, finish_reason.as_deref()) {
        (Some(refusal), _) => Err(StepError::new(format!("the model refused: {}", quoted(&refusal))).permanent()),
        (_, Some("content_filter")) => {
            Err(StepError::new("the server's content filter withheld the answer").permanent())
        }
        (_, Some("length")) => Err(StepError::new("the answer was cut off at the model's length limit; ask for less")),
        _ => Ok(message),
    }
}

pub(super) fn text(message: &Json) -> Result<String, StepError> {
    match message.get("content").and_then(|content| content.to().ok()) {
        Some(Value::String(text)) => Ok(text),
        Some(Value::Array(parts)) => Ok(parts.iter().filter_map(|part| part["text"].as_str()).collect()),
        _ => Err(StepError::of(FailureCode::InvalidOutput, "the model's answer has no text")),
    }
}

pub(super) fn json(message: &Json) -> Result<Json, StepError> {
    let text = text(message)?;
    // Where a server ignores `response_format`, models tend to answer in Markdown.
    let fenced = text.trim().strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    Json::parse(fenced.map_or(text.as_str(), |text| text.trim_start_matches("json")))
        .map_err(|error| StepError::of(FailureCode::InvalidOutput, format!("the model's answer is not JSON: {error}")))
}

fn error(reply: &Reply) -> StepError {
    let text = String::from_utf8_lossy(&reply.body);
    let body = serde_json::from_str::<Value>(&text).unwrap_or_default();
    let (status, error) = (reply.status, &body["error"]);
    let said = quoted(error["message"].as_str().or(error.as_str()).unwrap_or(&text));
    let message = match status {
        200..=299 => format!("the model's server sent no chat completion; is `url` right? It said: {said}"),
        300..=399 => format!("the model's server redirects ({status}); set `url` to where it leads"),
        401 => format!("the model's server answered 401; is `key` right? It said: {said}"),
        _ => format!("the model's server answered {status}: {said}"),
    };
    // An empty account has the status of a rate limit, but waiting does not refill it.
    let is_broke = error["type"] == "insufficient_quota" || error["code"] == "insufficient_quota";
    let advice = reply.header("x-should-retry").and_then(|advice| advice.parse().ok());
    let may_pass = advice.unwrap_or(matches!(status, 200..300 | 408 | 409 | 429 | 500..) && !is_broke);
    StepError { permanent: !may_pass, retry_after: retry_after(reply), ..StepError::new(message) }
}

fn retry_after(reply: &Reply) -> Option<Duration> {
    let number =
        |name, per_second: f64| Duration::try_from_secs_f64(reply.header(name)?.parse::<f64>().ok()? / per_second).ok();
    let date = || httpdate::parse_http_date(reply.header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(date)
}

fn quoted(text: &str) -> &str {
    text[..text.floor_char_boundary(QUOTED_BYTES)].trim()
}
