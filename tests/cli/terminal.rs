//! What a person at a terminal sees, and is asked.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use serde_json::json;

use super::flow;
use crate::support::site::Site;
use crate::support::{DONE, FAILED, Project, SUSPENDED};

/// Runs a command at a terminal, types `reply` if it asks, and returns its exit status and all that it wrote.
fn at_a_terminal(project: &Project, args: &[&str], reply: &str) -> (i32, String) {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the call fills in two new descriptors, which nothing else owns.
    let (mut ours, theirs) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    let end = || theirs.try_clone().unwrap();
    let mut command = project.command(args);
    let mut child = command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
    let mut last_word = end();
    drop((command, theirs));
    // Commands of other tests may have inherited the terminal, so its end is marked and not waited for.
    let status = std::thread::spawn(move || {
        let status = child.wait().unwrap();
        last_word.write_all(b"\0").unwrap();
        (status.code().unwrap(), last_word)
    });
    let (mut shown, mut byte) = (Vec::new(), [1]);
    while byte != [0] {
        ours.read_exact(&mut byte).unwrap();
        shown.push(byte[0]);
        if shown.ends_with(b"decide later: ") {
            writeln!(ours, "{reply}").unwrap();
        }
    }
    (status.join().unwrap().0, console::strip_ansi_codes(&String::from_utf8_lossy(&shown)).into())
}

#[test]
fn each_step_has_a_line_and_a_whole_foreach_has_one() {
    let project = Project::new();
    let each = json!({ "id": "each", "foreach": "Array(1200).fill(1)", "do": [{ "id": "inner", "js": "return 1" }] });
    flow(&project, json!([{ "id": "first", "js": "console.log('hello')" }, each, { "id": "last", "js": "return 2" }]));
    let (status, shown) = at_a_terminal(&project, &["run", "flow.json"], "");
    assert_eq!(status, DONE, "{shown}");
    let places =
        ["first | hello", "✓ first", "✓ each", "1,200 elements", "✓ last", "succeeded"].map(|it| shown.find(it));
    assert!(places[0].is_some() && places.is_sorted() && !shown.contains("inner"), "{shown}");
}

#[test]
fn a_request_is_shown_and_sent_only_on_a_yes() {
    let (project, site) = (Project::new(), Site::ok());
    let script = format!("await fetch('{}/pay', {{ method: 'POST', body: '40 EUR\\x1b[2K' }})", site.url);
    flow(&project, json!([{ "id": "pay", "js": script, "allow": { "http": [{ "url": site.url, "approve": true }] } }]));
    for (reply, wanted, sent) in [("", SUSPENDED, 0), ("no", FAILED, 0), ("Y", DONE, 1)] {
        let (status, shown) = at_a_terminal(&project, &["run", "flow.json"], reply);
        assert_eq!((status, site.received().len()), (wanted, sent), "{shown}");
        assert!(shown.contains(&format!("POST {}/pay", site.url)) && shown.contains("40 EUR\u{fffd}[2K"), "{shown}");
    }
}

#[test]
fn a_request_behind_a_hundred_waits_is_asked_about() {
    let (project, site) = (Project::new(), Site::ok());
    let script = format!("await fetch('{}/pay', {{ method: 'POST' }})", site.url);
    let pay = json!({ "id": "pay", "js": script, "allow": { "http": [{ "url": site.url, "approve": true }] } });
    let later = json!({ "id": "later", "steps": [{ "id": "hold", "wait": { "signal": "go" } }, pay] });
    project.run(json!([{ "id": "both", "parallel": [super::either::crowd(), later] }]), json!({})).json(SUSPENDED);
    let (status, shown) = at_a_terminal(&project, &["signal", "r", "go"], "yes");
    assert_eq!((status, site.received().len()), (SUSPENDED, 1), "{shown}");
}
