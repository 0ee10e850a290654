//! A script as a provider: it picks the reply that fits the request, and streams it at a set pace.

use std::time::Duration;

use tokio::time::sleep;

use super::stream::silent;
use crate::config::Usage;
use crate::run::{Delta, Ending, Fault, FaultKind, ModelCall, Reply, ToolCall};
use crate::swarm::script::{Entry, Script};
use crate::swarm::{Template, Value, value};
use crate::text;

/// Tokens a second on the screen, where the script sets no pace.
pub const NATURAL_PACE: u32 = 40;
const FRAME_MS: u64 = 50;

/// The entry that fits, and the whole reply that it gives.
pub fn choose<'s>(script: &'s Script, cue: &Value) -> Result<(&'s Entry, Reply), String> {
    let read = |name: &str| cue.get_attr(name).unwrap_or_default();
    let evaluate = |template: &Template| {
        template.evaluate(|name| Some(read(name)).filter(|value| !value.is_undefined())).map(|result| result.value)
    };
    let render = |template: &Option<Template>| {
        Ok::<_, String>(template.as_ref().map(evaluate).transpose()?.map(|value| value::printed(&value).into_owned()))
    };
    let agent = read("agent").to_string();
    for entry in [agent.as_str(), "*"].into_iter().filter_map(|name| script.replies.get(name)).flatten() {
        if !entry
            .condition
            .as_ref()
            .map_or(Ok(true), |condition| evaluate(condition).map(|verdict| verdict.is_true()))?
        {
            continue;
        }
        let call = |call: &crate::swarm::script::Call| {
            let input = call
                .input
                .as_ref()
                .map(evaluate)
                .transpose()?
                .map_or(serde_json::json!({}), |input| value::to_json(&input));
            Ok(ToolCall {
                name: call.name.clone(),
                input: input.into(),
                scripted: render(&call.result)?.map(Box::from),
                ..ToolCall::default()
            })
        };
        let (text, thinking) =
            (render(&entry.text)?.unwrap_or_default().into(), render(&entry.thinking)?.unwrap_or_default().into());
        let tools = entry.tools.iter().map(call).collect::<Result<_, String>>()?;
        return Ok((entry, Reply { text, thinking, tools, ..Reply::default() }));
    }
    Err(format!("the script has no reply for {agent} that fits this request"))
}

/// What a real model might have counted for a reply.
pub fn usage(body: &str, reply: &Reply) -> Usage {
    let called: u64 = reply.tools.iter().map(|call| text::tokens(call.input.text())).sum();
    Usage {
        input: text::tokens(body),
        output: text::tokens(&reply.text) + text::tokens(&reply.thinking) + called,
        ..Usage::default()
    }
}

/// With no pace, the reply comes at once.
pub async fn call(script: &Script, pace: Option<u32>, call: &ModelCall, mut pass_on: impl FnMut(Delta)) -> Ending {
    let (entry, mut reply) = match choose(script, &call.cue.clone().unwrap_or_default()) {
        Ok(chosen) => chosen,
        Err(why) => return Ending::refused(Fault::new(FaultKind::Rejected, why)),
    };
    let silence = Duration::from_millis(call.silence_ms);
    let fall_silent = async || {
        sleep(silence).await;
        Ending { result: Err(silent(silence)), usage: None, charged: None }
    };
    if entry.delay_ms >= call.silence_ms {
        return fall_silent().await;
    } else if entry.delay_ms > 0 {
        sleep(Duration::from_millis(entry.delay_ms)).await;
    }
    if let Some(status) = entry.error {
        return Ending::refused(super::from_status(status, &Default::default(), b"a scripted error"));
    }
    let usage = usage(&call.body, &reply);
    if let Some(pace) = script.pace.or(pace).or(entry.hangs.then_some(u32::MAX)) {
        let bytes_a_frame = (u64::from(pace) * 4 * FRAME_MS / 1000).max(1) as usize;
        for (is_thinking, whole) in
            [(true, std::mem::take(&mut reply.thinking)), (false, std::mem::take(&mut reply.text))]
        {
            let mut rest = &*whole;
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.ceil_char_boundary(bytes_a_frame));
                sleep(Duration::from_millis(FRAME_MS)).await;
                let (piece, nothing) = (piece.to_owned(), Delta::default());
                pass_on(if is_thinking {
                    Delta { thinking: piece, ..nothing }
                } else {
                    Delta { text: piece, ..nothing }
                });
                rest = after;
            }
        }
        sleep(Duration::from_millis(FRAME_MS)).await;
    }
    if entry.hangs { fall_silent().await } else { Ending { result: Ok(reply), usage: Some(usage), charged: None } }
}
