//! Pictures, documents, voice notes, and messages that arrive in pieces.

use hermes_core::tools::LocalEnv;
use hermes_core::types::Part;
use hermes_gateway::HttpTranscriber;
use serde_json::json;

use super::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

#[tokio::test]
async fn an_album_and_a_long_paste_each_become_one_turn() {
    let world = World::new();
    let photo = world.telegram.add_file("p", PNG);
    for caption in [json!("say nice album"), json!(null), json!(null), json!(null), json!(null)] {
        world.telegram.send(
            GUEST,
            GUEST,
            json!({"photo": [photo], "media_group_id": "g", "caption": caption}),
        );
    }
    let running = run(world.gateway(), world.agent());
    world.sees(GUEST, "nice album").await;
    let parts = world.last_request().messages.remove(0).parts;
    assert_eq!(parts.iter().filter(|part| matches!(part, Part::Image(_))).count(), 5);

    world.telegram.write(OWNER, &"a".repeat(4096));
    world.chat(OWNER, "the rest", "the rest").await;
    running.stop().await;
    assert_eq!(world.model.requests().len(), 2);
    assert_eq!(world.last_request().messages[0].own_text(), "a".repeat(4096) + "\nthe rest");
}

#[tokio::test]
async fn documents_and_voice_notes_come_in_and_what_is_too_large_is_refused() {
    let world = World::new();
    let transcriber = HttpTranscriber::new(&format!("{}/v1", world.telegram.url()), "whisper-1");
    let running = run(world.gateway().transcriber(transcriber), world.agent());
    let send = |kind: &str, name: &str, bytes: &[u8]| {
        world.telegram.send(GUEST, GUEST, json!({kind: world.telegram.add_file(name, bytes)}));
    };
    send("document", "big.bin", &vec![1; 21 << 20]);
    send("document", "tool.exe", b"MZ\x90\0\x03\0\0\0\x04\0\0\0\xff\xff\0\0\xb8");
    send("voice", "v", b"buy plums");
    send("document", "list.txt", "\u{feff}figs\r\ndates".as_bytes());
    world.sees(GUEST, "re: [The file list.txt]").await;
    running.stop().await;
    let texts = world.telegram.texts(GUEST);
    assert!(
        texts[0].contains("too big") && texts[1].contains("only pictures, and text"),
        "{texts:?}"
    );
    assert_eq!(texts[2], "re: buy plums");
    assert!(world.last_request().messages.last().unwrap().text().contains("figs\ndates"));
}

#[tokio::test]
async fn files_go_out_only_with_the_rights_of_read_file() {
    let (world, dir) = (World::new(), tempfile::tempdir().unwrap());
    std::fs::create_dir(dir.path().join(".ssh")).unwrap();
    std::fs::write(dir.path().join("a.png"), PNG).unwrap();
    for (name, bytes) in [("b.csv", "1,2"), (".ssh/id_rsa", "key"), ("empty", "")] {
        std::fs::write(dir.path().join(name), bytes).unwrap();
    }
    let running = run(world.gateway(), world.agent().env(LocalEnv::new(dir.path())));
    let ask = "say Here.\nMEDIA:a.png\nMEDIA:b.csv\nMEDIA:.ssh/id_rsa\nMEDIA:empty";
    world.chat(GUEST, ask, "cannot read files").await;
    world.chat(OWNER, ask, "empty could not be sent").await;
    running.stop().await;
    let files = |chat| {
        world.telegram.messages(chat).into_iter().filter_map(|it| it.file).collect::<Vec<_>>()
    };
    assert_eq!(
        files(OWNER),
        [("a.png".to_owned(), PNG.to_vec()), ("b.csv".to_owned(), b"1,2".to_vec())]
    );
    assert!(files(GUEST).is_empty());
    assert_eq!(world.telegram.calls("sendPhoto").len(), 1);
}
