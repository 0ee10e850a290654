//! What a provider's error means: whether to wait, to stop every call, or to change the request.

use reqwest::header::HeaderMap;
use serde_json::Value as Json;

use super::decoder::text_of;
use crate::run::{Fault, FaultKind};
use crate::text::clip;

const EMPTY_ACCOUNT: [&str; 7] = [
    "insufficient_quota",
    "credit_balance",
    "credit balance",
    "spend_limit",
    "usage_limit_exceeded",
    "exceeded_current_quota",
    "billing_error",
];
const REFUSED_KEY: [&str; 5] =
    ["authentication_error", "invalid_api_key", "api_key_invalid", "api key not valid", "valid api key"];
const OVERFLOW: [&str; 6] = [
    "context_length_exceeded",
    "exceed_context_size",
    "prompt is too long",
    "maximum context length",
    "context window",
    "request_too_large",
];

/// The error in a body, wherever its provider puts it.
fn error_of(body: &Json) -> &Json {
    let body = body.get(0).unwrap_or(body);
    body.get("error").filter(|error| !error.is_null()).unwrap_or(body)
}

fn message_of(error: &Json) -> String {
    let said = [error, &error["message"], &error["detail"]].into_iter().find_map(Json::as_str);
    let said = said.map_or_else(|| error.to_string(), |said| format!("{said} {}", text_of(&error["metadata"]["raw"])));
    // Not shortened here: a key cut in two could no longer be found and blanked.
    clip(&said, 4000)
}

fn classify(status: Option<u16>, error: &Json) -> Fault {
    let parts = [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"], &error["message"]];
    let words = parts.map(text_of).join(" ").to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
    let status = status.or_else(|| error["code"].as_u64().or(error["status_code"].as_u64()).map(|code| code as u16));
    // OpenRouter and others use 403 for one flagged prompt, which says nothing of the account.
    let is_about_content = says(&["moderation", "flagged"]);
    let (kind, advice) = match status {
        _ if says(&EMPTY_ACCOUNT) || status == Some(402) => {
            (FaultKind::Account, "; add credit or raise the account's limit")
        }
        _ if says(&REFUSED_KEY) => (FaultKind::Account, "; check the key"),
        Some(401 | 403) if !is_about_content => (FaultKind::Account, "; check the key"),
        Some(429) => (FaultKind::RateLimit, ""),
        _ if says(&OVERFLOW) || status == Some(413) => (FaultKind::Overflow, ""),
        None if says(&["rate_limit", "slow_down"]) => (FaultKind::RateLimit, ""),
        None if says(&["invalid_request", "invalid_prompt", "not_found"]) && !says(&["tool_use_failed"]) => {
            (FaultKind::Rejected, "")
        }
        Some(404) => (FaultKind::Rejected, "; check the model's name and the provider's address"),
        Some(400..500) if !matches!(status, Some(408 | 409)) && !says(&["tool_use_failed"]) => {
            (FaultKind::Rejected, "")
        }
        _ => (FaultKind::Passing, ""),
    };
    let message = message_of(error);
    let delay = error["details"].as_array().into_iter().flatten().find_map(|detail| detail["retryDelay"].as_str());
    Fault {
        kind,
        message: format!("{}{advice}", if advice.is_empty() { &message } else { message.trim_end_matches('.') }),
        retry_after_ms: delay.and_then(|delay| seconds(delay.trim_end_matches('s'))),
    }
}

fn seconds(text: &str) -> Option<u64> {
    text.trim().parse::<f64>().ok().filter(|seconds| *seconds >= 0.0).map(|seconds| (seconds * 1000.0).ceil() as u64)
}

/// An error that came under HTTP 200.
pub(super) fn in_stream(body: &Json) -> Fault {
    classify(None, error_of(body))
}

/// An HTML page where a model's reply was expected.
pub(super) fn page(body: &str) -> String {
    let title = body
        .split_once("<title>")
        .and_then(|(_, rest)| rest.split_once("</title>"))
        .map(|(title, _)| format!(" ({title})"));
    format!(
        "a web page came in place of a reply{}; check the provider's address and any proxy",
        title.unwrap_or_default()
    )
}

/// A response whose status is not a success.
pub fn from_status(status: u16, headers: &HeaderMap, body: &[u8]) -> Fault {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let text = String::from_utf8_lossy(body);
    let is_page = text.trim_start().starts_with('<');
    let body = serde_json::from_str(&text)
        .unwrap_or_else(|_| Json::from(if is_page { page(&text) } else { text.to_string() }));
    let mut fault = classify(Some(status), error_of(&body));
    if (300..400).contains(&status) {
        let message = format!(
            "a redirect to {}, which is not followed; set the provider's address to it if you trust it",
            header("location").unwrap_or("nowhere")
        );
        fault = Fault::new(FaultKind::Rejected, message);
    }
    fault.kind = match (header("x-should-retry"), fault.kind) {
        (Some("true"), FaultKind::Rejected) => FaultKind::Passing,
        (Some("false"), FaultKind::Passing | FaultKind::RateLimit) => FaultKind::Rejected,
        (_, kind) => kind,
    };
    let until = |date: &str| {
        let then = jiff::fmt::rfc2822::parse(date).ok()?.timestamp();
        Some((then.as_millisecond() - jiff::Timestamp::now().as_millisecond()).max(0) as u64)
    };
    let in_ms = header("retry-after-ms").and_then(seconds).map(|thousandfold| thousandfold.div_ceil(1000));
    let asked = in_ms.or_else(|| header("retry-after").and_then(|value| seconds(value).or_else(|| until(value))));
    Fault {
        kind: fault.kind,
        message: format!("HTTP {status}: {}", fault.message),
        retry_after_ms: asked.or(fault.retry_after_ms),
    }
}
