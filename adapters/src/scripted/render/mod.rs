//! Renders a scripted reply as a stream of body frames in the request's API format.

mod chat;
mod events;
mod messages;
mod responses;

use std::future::{pending, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use self::events::RenderedEvents;
use super::received::Received;
use super::reply::{Reply, ReportedModel, Termination};
use crate::codec::Wire;

/// Returns the body frames of `reply` to `request`, with the delays and the termination that
/// `reply` specifies.
pub(super) fn render_frames(reply: Reply, request: &Received) -> BoxStream<'static, Bytes> {
    let events = render_events(&reply, request);

    let first_frame = reply.raw_body.unwrap_or(events.before_text.into());
    let is_repeated = reply.termination == Termination::Repeat;
    let text_frames = stream_text_events(events.text, reply.chunk_delay, is_repeated);
    let last_frame = async move {
        if let Some(gate) = reply.end_gate {
            gate.wait_until_open().await;
        }
        match reply.termination {
            Termination::Normal | Termination::Error(_) => events.end.into(),
            Termination::Truncate => Bytes::new(),
            Termination::Hang | Termination::Repeat => pending().await,
        }
    };

    let frames = stream::iter([first_frame])
        .chain(text_frames)
        .chain(stream::iter([events.after_text.into()]))
        .chain(stream::once(last_frame));
    if reply.sends_single_bytes {
        frames
            .flat_map(|frame| stream::iter(split_into_bytes(frame)))
            .boxed()
    } else {
        frames.filter(|frame| ready(!frame.is_empty())).boxed()
    }
}

/// Returns the complete body of a `reply` that has no delays.
#[cfg(test)]
pub(crate) fn render_bytes(reply: Reply, api_format: Wire) -> Vec<u8> {
    let body = Bytes::from_static(br#"{"model":"m"}"#);
    let request = Received::new(1, api_format, Default::default(), body);
    futures::executor::block_on_stream(render_frames(reply, &request))
        .flatten()
        .collect()
}

fn render_events(reply: &Reply, request: &Received) -> RenderedEvents {
    if reply.raw_body.is_some() {
        return RenderedEvents::default();
    }

    let model = match &reply.model {
        ReportedModel::Requested => Some(request.model.as_str()),
        ReportedModel::Named(name) => Some(name.as_str()),
        ReportedModel::Omitted => None,
    };
    match request.wire {
        Wire::Chat => chat::render_events(reply, model, request.number),
        Wire::Responses => responses::render_events(reply, model, request.number),
        Wire::Messages => messages::render_events(reply, model, request.number),
    }
}

/// Streams each of `events` after `delay`, or all events in one frame if `delay` is zero.
fn stream_text_events(
    events: Vec<String>,
    delay: Duration,
    is_repeated: bool,
) -> impl futures::Stream<Item = Bytes> {
    let frames: Vec<Bytes> = if delay.is_zero() {
        vec![events.concat().into()]
    } else {
        events.into_iter().map(Bytes::from).collect()
    };
    let frames = if is_repeated {
        stream::iter(frames).cycle().boxed()
    } else {
        stream::iter(frames).boxed()
    };

    frames.then(move |frame| async move {
        if delay.is_zero() {
            // Yield periodically, so that an endless reply cannot starve other requests.
            tokio::task::consume_budget().await;
        } else {
            tokio::time::sleep(delay).await;
        }
        frame
    })
}

fn split_into_bytes(frame: Bytes) -> impl Iterator<Item = Bytes> {
    (0..frame.len()).map(move |index| frame.slice(index..=index))
}
