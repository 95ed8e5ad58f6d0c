use super::*;

fn first(text: &str) -> Value {
    parse("a.hcl", text).unwrap().items.remove(0).value
}

#[test]
fn strings_keep_interpolations_raw() {
    assert_eq!(first(r#"a = "\x41\u00e9${Z:-"a\n"}""#), Value::String(r#"Aé${Z:-"a\n"}"#.into()));
}

#[test]
fn json_objects_of_objects_become_labels() {
    let document = parse("a.json", r#"{"namespace": {"*": {"policy": "read"}},}"#).unwrap();
    assert_eq!(document.items[0].keys, ["namespace", "*"]);
}
