//! The forms in which media serializes. serde passes no context down to a value, so the caller
//! chooses one for the length of a call. With none chosen it is whole.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;

use super::Media;
use crate::vocabulary::text::Name;

scoped_tls::scoped_thread_local!(static FORM: Form);

enum Form {
    /// For a model: a string that stands for it. The media is collected, to go beside the JSON.
    Marker(RefCell<Vec<Media>>),
    /// Its type and size.
    Outline,
    /// Those and an id. The bytes are stored elsewhere in the same file.
    Reference(RefCell<HashMap<Name, Media>>),
}

#[derive(Serialize, Deserialize)]
struct Written<'a> {
    media_type: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    media_base64: Option<Cow<'a, str>>,
}

impl Media {
    /// Runs `write`, in which each media is a marker, and gives them in the markers' order.
    pub(crate) fn collect<T>(write: impl FnOnce() -> T) -> (T, Vec<Self>) {
        let form = Form::Marker(RefCell::default());
        let written = FORM.set(&form, write);
        match form {
            Form::Marker(media) => (written, media.into_inner()),
            Form::Outline | Form::Reference(_) => (written, Vec::new()),
        }
    }

    /// `number` counts from 1 within a message.
    pub(crate) fn marker(&self, number: usize) -> String {
        format!("[attachment {number}: {}]", self.media_type())
    }

    fn outline(&self) -> Written<'_> {
        Written {
            media_type: self.media_type().into(),
            size: self.size(),
            id: None,
            url: None,
            media_base64: None,
        }
    }
}

/// Runs `write`, in which media is its type and size, unless a caller has chosen another form.
pub(crate) fn outlined<T>(write: impl FnOnce() -> T) -> T {
    if FORM.is_set() {
        write()
    } else {
        FORM.set(&Form::Outline, write)
    }
}

/// `outlined`, for `serialize_with`.
pub(crate) fn outline<S: Serializer>(field: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    outlined(|| field.serialize(to))
}

/// The media that a file refers to, by the ids that it has there.
#[derive(Default)]
pub(crate) struct MediaTable(pub(crate) HashMap<Name, Media>);

impl MediaTable {
    /// Runs `work`, in which media is written or read as a reference, and is added here. What is
    /// read has no bytes until it is filled.
    pub(crate) fn with<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let form = Form::Reference(RefCell::new(std::mem::take(&mut self.0)));
        let done = FORM.set(&form, work);
        if let Form::Reference(table) = form {
            self.0 = table.into_inner();
        }
        done
    }
}

impl Serialize for Media {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let url = self.as_url().map(Cow::from);
        if !FORM.is_set() {
            let media_base64 = self.base64().map(Cow::from);
            return Written {
                url,
                media_base64,
                ..self.outline()
            }
            .serialize(serializer);
        }
        FORM.with(|form| match form {
            Form::Marker(collected) => {
                collected.borrow_mut().push(self.clone());
                let number = collected.borrow().len();
                serializer.serialize_str(&self.marker(number))
            }
            Form::Outline => self.outline().serialize(serializer),
            Form::Reference(table) => {
                table.borrow_mut().insert(self.id().clone(), self.clone());
                let id = self.bytes().map(|_| self.id().clone());
                Written {
                    id,
                    url,
                    ..self.outline()
                }
                .serialize(serializer)
            }
        })
    }
}

impl<'de> Deserialize<'de> for Media {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Written {
            media_type,
            size,
            id,
            url,
            media_base64,
        } = Written::deserialize(deserializer)?;
        if let Some(url) = url {
            return Ok(Self::url(url, &media_type));
        }
        if let Some(base64) = media_base64 {
            let bytes = BASE64_STANDARD
                .decode(&*base64)
                .map_err(de::Error::custom)?;
            return Ok(Self::new(bytes, &media_type));
        }
        let media = Self::without_bytes(&media_type, size.unwrap_or(0));
        let Some(id) = id.filter(|_| FORM.is_set()) else {
            return Ok(media);
        };
        Ok(FORM.with(|form| match form {
            Form::Reference(table) => table.borrow_mut().entry(id).or_insert(media).clone(),
            Form::Marker(_) | Form::Outline => media,
        }))
    }
}

/// Fails if `json` has media that was turned into JSON too early, as by `json!`. A model would be
/// shown no picture, and might answer as if it had been.
pub(crate) fn refuse_media_as_json(json: &str) -> Result<(), serde_json::Error> {
    fn has_media(value: &Value) -> bool {
        match value {
            Value::Object(fields) => {
                let keys = ["media_type", "size", "media_base64"];
                keys.iter().all(|key| fields.contains_key(*key)) || fields.values().any(has_media)
            }
            Value::Array(items) => items.iter().any(has_media),
            _ => false,
        }
    }
    if json.contains("\"media_base64\":\"") && has_media(&serde_json::from_str(json)?) {
        return Err(ser::Error::custom(
            "a `Media` was turned into JSON, as by `json!`, and so cannot be shown to a model; keep \
             it in a struct of your own, or in `Content::with`",
        ));
    }
    Ok(())
}
