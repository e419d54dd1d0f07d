//! An extension is shown the type and size of each media. It can remove one, and cannot add one.

use crate::{Content, Media};

/// `None` leaves the key out.
pub(crate) fn shown(content: &Content) -> Option<Vec<Media>> {
    Some(content.media().to_vec()).filter(|media| !media.is_empty())
}

/// The media that was sent, from which what comes back is taken in order.
pub(crate) struct Sent<'a>(pub(crate) Vec<&'a Media>);

impl Sent<'_> {
    pub(crate) fn take(&mut self, listed: &[Media]) -> Vec<Media> {
        let outline = |media: &Media| (media.media_type().to_owned(), media.size().unwrap_or(0));
        let mut take = |listed| {
            let place = self
                .0
                .iter()
                .position(|sent| outline(sent) == outline(listed))?;
            Some(self.0.remove(place).clone())
        };
        listed.iter().filter_map(&mut take).collect()
    }
}

/// `sent` with this text, and with only the media that is `listed`, if any list came back.
pub(crate) fn patched(sent: &Content, text: &str, listed: Option<Vec<Media>>) -> Content {
    match listed {
        Some(listed) => {
            Content::from(text).with_all(Sent(sent.media().iter().collect()).take(&listed))
        }
        None => sent.patched(text.into()),
    }
}
