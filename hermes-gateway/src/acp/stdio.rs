//! The standard streams as lines. Unlike the SDK's transport, it bounds a line's length, and goes on
//! after bytes that are not UTF-8.

use std::io;
use std::sync::Arc;

use agent_client_protocol::{Error, ErrorCode, Lines};
use futures::{Sink, Stream, StreamExt, sink, stream};
use serde_json::json;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Stdout};
use tokio::sync::Mutex;

const MAX_LINE_BYTES: u64 = 32 << 20;

pub(super) fn lines(
    stop: impl Future<Output = ()> + Send + 'static,
) -> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send>
{
    let output = Arc::new(Mutex::new(tokio::io::stdout()));
    let streams = (BufReader::new(tokio::io::stdin()), output.clone());
    let incoming = stream::try_unfold(streams, |(mut input, output)| async move {
        loop {
            let problem = match read_line(&mut input).await? {
                None => return Ok(None),
                Some(Ok(line)) if line.trim().is_empty() => continue,
                Some(Ok(line)) => return Ok(Some((line, (input, output)))),
                Some(Err(problem)) => Error::new(ErrorCode::PARSE_ERROR, problem),
            };
            let refusal = json!({"jsonrpc": "2.0", "id": null, "error": problem});
            write_line(&output, refusal.to_string()).await?;
        }
    });
    let outgoing = sink::unfold(output, |output, line: String| async move {
        write_line(&output, line).await.map(|()| output)
    });
    Lines::new(Box::pin(outgoing), Box::pin(incoming.take_until(stop)))
}

async fn read_line(
    input: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<Option<Result<String, &'static str>>> {
    let (mut line, mut is_too_long) = (Vec::new(), false);
    while (&mut *input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? as u64
        == MAX_LINE_BYTES
        && !line.ends_with(b"\n")
    {
        is_too_long = true;
        line.clear();
    }
    Ok(match String::from_utf8(line) {
        _ if is_too_long => Some(Err("the message is over the limit of 32 MiB")),
        Ok(line) => (!line.is_empty()).then_some(Ok(line)),
        Err(_) => Some(Err("the message is not UTF-8")),
    })
}

async fn write_line(output: &Mutex<Stdout>, line: String) -> io::Result<()> {
    let mut output = output.lock().await;
    output.write_all((line + "\n").as_bytes()).await?;
    output.flush().await
}
