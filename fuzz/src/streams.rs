//! A model's reply, through the real client. The input is the body that the server sends.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{LazyLock, Mutex};

use hermes_providers::{ChatRequest, HttpProvider, ProviderExt, WireFormat};

use crate::block_on;

const FORMATS: [WireFormat; 5] = [
    WireFormat::ChatCompletions,
    WireFormat::Responses,
    WireFormat::AnthropicMessages,
    WireFormat::Gemini,
    WireFormat::Ollama,
];

/// The whole HTTP response that the server gives to any request.
static RESPONSE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static MODELS: LazyLock<[HttpProvider; 5]> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            std::thread::spawn(move || serve(&connection));
        }
    });
    FORMATS.map(|format| HttpProvider::new(format, &url, "model").unwrap())
});

fn serve(mut connection: &TcpStream) -> Option<()> {
    connection.set_nodelay(true).ok()?;
    let (mut requests, mut length) = (BufReader::new(connection), 0);
    loop {
        let line = (&mut requests).lines().next()?.ok()?;
        if let Some(value) = line.strip_prefix("content-length: ") {
            length = value.parse().ok()?;
        } else if line.is_empty() {
            requests.read_exact(&mut vec![0; std::mem::take(&mut length)]).ok()?;
            let response = RESPONSE.lock().unwrap().clone();
            connection.write_all(&response).ok()?;
        }
    }
}

/// The first byte picks the format. Where the network cuts the rest does not change the reply.
pub(crate) fn reply(input: &[u8]) {
    let Some((first, body)) = input.split_first() else { return };
    let model = &MODELS[usize::from(first.wrapping_sub(b'0')) % FORMATS.len()];
    let read_in_chunks_of = |size: usize| {
        let mut response = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n".to_vec();
        for chunk in body.chunks(size).chain([&[][..]]) {
            write!(response, "{:x}\r\n", chunk.len()).unwrap();
            response.extend([chunk, b"\r\n"].concat());
        }
        *RESPONSE.lock().unwrap() = response;
        let reply = block_on(model.complete(&ChatRequest::new(["Hi"]))).ok()?;
        // A call without an id is given a random one.
        let calls = reply.message.tool_calls().map(|it| (it.name.clone(), it.arguments.clone()));
        Some((
            calls.collect::<Vec<_>>(),
            reply.message.text().into_owned(),
            reply.stop,
            reply.usage,
        ))
    };
    assert_eq!(read_in_chunks_of(body.len() + 1), read_in_chunks_of(body.len() / 7 + 1));
}
