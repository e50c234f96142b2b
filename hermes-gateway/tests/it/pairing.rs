use std::fs;
use std::time::{Duration, SystemTime};

use hermes_gateway::{GatewayErrorKind, InMemoryGatewayStore, Pairings};

fn at(pairings: &Pairings, minutes: u64) -> Pairings {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + minutes * 60);
    pairings.clone().with_clock(move || time)
}

#[tokio::test]
async fn codes_are_limited_expire_and_lock_out_in_files_and_in_a_store() {
    let dir = tempfile::tempdir().unwrap();
    let places = [Pairings::in_folder(dir.path()), Pairings::in_store(InMemoryGatewayStore::new())];
    for place in &places {
        let ask =
            async |minute, user| at(place, minute).request("telegram", user, "Ana").await.unwrap();
        let approve = async |minute, code: &str| at(place, minute).approve("telegram", code).await;
        let (first, second) = (ask(0, "1").await.unwrap(), ask(0, "2").await.unwrap());
        assert_eq!(ask(9, "1").await, None, "one request in ten minutes");
        assert!(ask(9, "3").await.is_some());
        assert_eq!(ask(9, "4").await, None, "three may wait");

        assert_eq!(approve(59, &first.to_lowercase()).await.unwrap().user_id, "1");
        assert!(place.is_approved("telegram", "1").await.unwrap());
        assert!(!place.is_approved("discord", "1").await.unwrap());
        let fresh = ask(61, "4").await.unwrap();
        for wrong in [first.as_str(), second.as_str(), "", "AAAAAAAA", "茶"] {
            assert_eq!(approve(61, wrong).await.unwrap_err().kind(), GatewayErrorKind::NotFound);
        }
        assert_eq!(approve(62, &fresh).await.unwrap_err().kind(), GatewayErrorKind::Denied);
        assert!(ask(122, "4").await.is_some());
        assert!(place.revoke("telegram", "1").await.unwrap());
        assert_eq!(place.approved().await.unwrap(), []);
        assert_eq!(place.revoke("../x", "1").await.unwrap_err().kind(), GatewayErrorKind::Invalid);
    }
    let files = places[0].export().await.unwrap();
    places[1].import(files.clone()).await.unwrap();
    assert_eq!(places[1].export().await.unwrap(), files);
}

#[tokio::test]
async fn both_folders_count_however_they_were_saved_and_a_damaged_file_is_kept() {
    let dir = tempfile::tempdir().unwrap();
    let [old, new] = ["pairing", "platforms/pairing"].map(|folder| {
        fs::create_dir_all(dir.path().join(folder)).unwrap();
        dir.path().join(folder).join("telegram-approved.json")
    });
    let utf16 = "\u{feff}{\"1\":\r\n{}}".encode_utf16().flat_map(u16::to_le_bytes);
    fs::write(&old, utf16.collect::<Vec<_>>()).unwrap();
    fs::write(&new, "\u{feff}{\"2\": {\"user_name\": \"Ren\"}}").unwrap();
    let pairings = Pairings::in_folder(dir.path());
    assert_eq!(pairings.approved().await.unwrap().len(), 2);
    assert!(pairings.revoke("telegram", "2").await.unwrap());
    assert!(!pairings.is_approved("telegram", "2").await.unwrap());

    fs::write(&old, "{\"1\": ").unwrap();
    assert_eq!(
        pairings.revoke("telegram", "1").await.unwrap_err().kind(),
        GatewayErrorKind::Corrupt
    );
    assert_eq!(fs::read_to_string(&old).unwrap(), "{\"1\": ");
}

#[tokio::test]
#[ignore = "needs the test data"]
async fn the_originals_pairings_are_read_as_expected() {
    let expected = fs::read(hermes_testkit::shared("fixtures/python-home.expected.json")).unwrap();
    let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
    let home = hermes_testkit::shared("fixtures/python-home");
    for (profile, folder) in
        [("default", home.clone()), ("research", home.join("profiles/research"))]
    {
        let approved = Pairings::in_folder(folder).approved().await.unwrap();
        assert_eq!(serde_json::json!(approved), expected[profile]["pairing"]);
    }
}
