//! In an event's JSON, content is always a string. Its media has a key of its own.

use serde_json::{Map, Value};

/// Each key that holds content, or a list of it, and the key for its media.
const KEYS: [(&str, &str); 3] = [
    ("input", "media"),
    ("content", "media"),
    ("inbox", "inbox_media"),
];

pub(super) fn split(payload: &mut Map<String, Value>) {
    for (key, media_key) in KEYS {
        let media = match payload.get_mut(key) {
            Some(Value::Array(all)) if all.iter().any(Value::is_object) => {
                all.iter_mut().map(take_media).collect()
            }
            Some(one @ Value::Object(_)) => take_media(one),
            _ => continue,
        };
        payload.insert(media_key.to_owned(), media);
    }
}

fn take_media(content: &mut Value) -> Value {
    if !content.is_object() {
        return Value::Array(Vec::new());
    }
    let media = content["media"].take();
    *content = content["text"].take();
    media
}

pub(super) fn join(payload: &mut Map<String, Value>) {
    for (key, media_key) in KEYS {
        let Some(Value::Array(media)) = payload.get(media_key).cloned() else {
            continue;
        };
        match payload.get_mut(key) {
            Some(Value::Array(all)) => all.iter_mut().zip(media).for_each(put_media),
            Some(one @ Value::String(_)) => put_media((one, media.into())),
            _ => {}
        }
    }
}

fn put_media((content, media): (&mut Value, Value)) {
    *content = Value::from_iter([("text", content.take()), ("media", media)]);
}
