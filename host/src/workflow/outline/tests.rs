use crate::workflow::load::tests::load_text;

const FILE: &str = r#"
id: refund
steps:
  - id: route
    branch:
      - when: ctx.input.total > 100
        do:
          - { id: ask, wait: { timeout: 48h, notify: [{ id: mail, native: mail }] } }
    otherwise:
      - { id: end, sleep: 90s }
  - id: pay
    name: "Pay\e[2J \"] --> <b>"
    js: return 1
    retry: { attempts: 3 }
    allow:
      env: { REGION: hush }
      http: [{ url: "https://pay.example.com", methods: [post], headers: { Key: "hush ${secrets.PAY}" } }]
"#;

#[test]
fn the_tree_shows_access_without_values() {
    let outline = load_text(FILE).unwrap().outline();
    let expected = r#"refund: workflow
├─ route: branch
│  ├─ when ctx.input.total > 100
│  │  └─ ask: wait (timeout: 2days)
│  │     └─ notify
│  │        └─ mail: native mail
│  └─ otherwise
│     └─ end: sleep 1m 30s
└─ pay "Pay�[2J "] --> <b>": js (retry: 3 attempts, after 1s x2 up to 1h)
      allow http POST https://pay.example.com, adding Key
      allow secret ${secrets.PAY}
      allow env REGION
"#;
    assert_eq!(outline.to_string(), expected);
    let json = serde_json::to_string(&outline).unwrap();
    assert!(!json.contains("hush"));
    assert_eq!(serde_json::from_str::<super::Outline>(&json).unwrap(), outline);
}

#[test]
fn names_stay_text_in_mermaid() {
    let expected = r#"flowchart TD
  subgraph n1["refund: workflow"]
    subgraph n2["route: branch"]
      n3{"?"}
      n4(["ask<br>wait"])
      n5["mail<br>native mail"]
      n6(["end<br>sleep 1m 30s"])
    end
    n7["Pay#65533;#91;2J #34;#93; --#62; #60;b#62;<br>js"]
  end
  n4 -.->|"notify"| n5
  n3 -->|"when ctx.input.total #62; 100"| n4
  n3 -->|"otherwise"| n6
  n2 --> n7
"#;
    assert_eq!(load_text(FILE).unwrap().outline().mermaid(), expected);
}

fn diff(old: &str, new: &str) -> String {
    load_text(new).unwrap().diff(Some(&load_text(old).unwrap())).to_string()
}

#[test]
fn a_diff_names_each_change_and_each_new_grant() {
    assert_eq!(diff(FILE, &format!("# A comment moves every line.{FILE}")), "no changes\n");
    let edited = FILE
        .replace("id: end", "id: pause")
        .replace("> 100", "> 200")
        .replace("return 1", "return 2\n    output: { type: number }")
        .replace("methods: [post], ", "");
    let expected = "+ route/pause
- route/end
~ route: when
~ pay: output schema, code, allow
! pay gains http https://pay.example.com, adding Key
";
    assert_eq!(diff(FILE, &edited), expected);
}

#[test]
fn lifting_a_restraint_is_a_gain() {
    let file =
        |rules: &[&str]| format!("{{id: f, steps: [{{id: a, js: return, allow: {{http: [{}]}}}}]}}", rules.join(","));
    let (wide, gate) = ("'https://h.example'", "{url: 'https://h.example/pay', approve: true}");
    let gains = |old: &[&str], new: &[&str]| diff(&file(old), &file(new)).replace("~ a: allow\n", "");
    assert_eq!(gains(&[wide, gate], &[wide]), "! a gains http https://h.example/pay, without approval\n");
    assert!(gains(&[wide, "{url: 'https://h.example/a', rate: 1/s}"], &[wide]).contains("without its rate"));
    assert_eq!(gains(&["'https://other.example'", gate], &["'https://other.example'"]), "");
    assert!(!gains(&[wide, gate], &[wide, "{url: 'https://h.example', approve: true}"]).contains("without"));
}

#[test]
fn reordering_and_unsealing_are_changes() {
    let old = "{id: f, steps: [{id: a, native: n, sees: []}, {id: b, native: n}]}";
    let new = "{id: f, steps: [{id: b, native: n, sees: [a]}, {id: a, native: n}]}";
    assert_eq!(
        diff(old, new),
        "~ the workflow: order of steps\n~ b: sees\n~ a: sees\n! a gains sees all of the run's data\n"
    );
    assert_eq!(load_text(old).unwrap().diff(None).added, ["a", "b"]);
}
