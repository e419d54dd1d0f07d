//! What a message says: text, and then media.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::media::Media;
use super::text::Name;

/// What a message or a tool result says: text, and then any media. It is cheap to clone, and prints
/// as its text.
///
/// ```
/// # use agent_core::{Content, Media};
/// let question = Content::from("What is this?").with(Media::url("https://example.com/a.png", "image/png"));
/// assert_eq!(question.media()[0].media_type(), "image/png");
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Content {
    text: Name,
    /// Never empty. A thin pointer, since most content has none.
    media: Option<Arc<Vec<Media>>>,
}

impl Content {
    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The images, PDFs and other media that follow the text.
    pub fn media(&self) -> &[Media] {
        self.media.as_deref().map_or(&[], Vec::as_slice)
    }

    /// Adds media after any that it has.
    #[must_use]
    pub fn with(mut self, media: Media) -> Self {
        Arc::make_mut(self.media.get_or_insert_default()).push(media);
        self
    }

    pub(crate) const fn fixed(text: &'static str) -> Self {
        Self {
            text: Name::fixed(text),
            media: None,
        }
    }

    pub(crate) fn with_all(self, media: impl IntoIterator<Item = Media>) -> Self {
        media.into_iter().fold(self, Self::with)
    }

    pub(crate) fn text_only(self) -> Self {
        Self {
            media: None,
            ..self
        }
    }

    /// `patch`, with this content's media unless it has its own.
    pub(crate) fn patched(&self, patch: Self) -> Self {
        Self {
            media: patch.media.or_else(|| self.media.clone()),
            ..patch
        }
    }

    /// The text, with a note in place of each media that says `why` it is gone.
    pub(crate) fn with_media_left_out(&self, why: &str) -> Self {
        let notes = self
            .media()
            .iter()
            .map(|media| format!("\n(An attachment, {media}, is left out {why}.)"));
        format!("{self}{}", notes.collect::<String>())
            .trim_start()
            .into()
    }
}

macro_rules! from_text {
    ($($text:ty),*) => {$(
        impl From<$text> for Content {
            #[inline]
            fn from(text: $text) -> Self {
                Self { text: text.into(), media: None }
            }
        }
    )*};
}

from_text!(&str, String, &String, Cow<'_, str>);

impl From<&Content> for Content {
    fn from(content: &Content) -> Self {
        content.clone()
    }
}

/// Media with no text.
impl From<Media> for Content {
    fn from(media: Media) -> Self {
        Self::default().with(media)
    }
}

/// Compares the text.
impl PartialEq<str> for Content {
    fn eq(&self, other: &str) -> bool {
        self.text() == other
    }
}

/// Compares the text.
impl PartialEq<&str> for Content {
    fn eq(&self, other: &&str) -> bool {
        self.text() == *other
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)?;
        self.media()
            .iter()
            .try_for_each(|media| write!(f, " + {media:?}"))
    }
}

#[derive(Serialize, Deserialize)]
struct WithMedia<'a> {
    text: Name,
    media: Cow<'a, [Media]>,
}

/// A string, or with media `{"text": …, "media": […]}`.
impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.media() {
            [] => self.text.serialize(serializer),
            media => WithMedia {
                text: self.text.clone(),
                media: media.into(),
            }
            .serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A binary format may be unable to say which of the two it holds.
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(TextOrMap)
        } else {
            deserializer.deserialize_str(TextOrMap)
        }
    }
}

struct TextOrMap;

impl<'de> Visitor<'de> for TextOrMap {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<Content, E> {
        Ok(text.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Content, A::Error> {
        let WithMedia { text, media } = WithMedia::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Content { text, media: None }.with_all(media.into_owned()))
    }
}

/// For a flattened field: `content` is always a string, and any `media` stands beside it.
pub(crate) mod beside {
    use super::{Content, Cow, Deserialize, Deserializer, Media, Name, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Fields<'a> {
        content: Name,
        #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
        media: Cow<'a, [Media]>,
    }

    pub(crate) fn serialize<S: Serializer>(content: &Content, to: S) -> Result<S::Ok, S::Error> {
        Fields {
            content: content.text.clone(),
            media: content.media().into(),
        }
        .serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Content, D::Error> {
        let Fields {
            content: text,
            media,
        } = Fields::deserialize(from)?;
        Ok(Content { text, media: None }.with_all(media.into_owned()))
    }
}
