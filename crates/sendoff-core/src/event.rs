use serde::Serialize;

use crate::{InvalidMessage, Message};

/// A typed message. Its JSON form is the payload.
///
/// Enqueueing needs [`Serialize`], and a handler needs [`serde::Deserialize`].
///
/// ```
/// use sendoff_core::{Event, IntoMessage};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct OrderCreated {
///     order_id: u64,
/// }
///
/// impl Event for OrderCreated {
///     const AGGREGATE_TYPE: &str = "ORDER";
///     const EVENT_TYPE: &str = "ORDER_CREATED";
///
///     fn aggregate_id(&self) -> String {
///         self.order_id.to_string()
///     }
/// }
///
/// let message = OrderCreated { order_id: 42 }.into_message()?;
/// assert_eq!(message.payload(), r#"{"order_id":42}"#);
/// # Ok::<(), sendoff_core::InvalidMessage>(())
/// ```
pub trait Event {
    /// The kind of thing that changed, such as `ORDER`.
    const AGGREGATE_TYPE: &'static str;

    /// What happened, such as `ORDER_CREATED`. Handlers are chosen by it.
    const EVENT_TYPE: &'static str;

    /// Which thing changed. Events of one aggregate arrive in order.
    fn aggregate_id(&self) -> String;
}

/// A value that can be enqueued: a [`Message`], or a reference to an [`Event`].
pub trait IntoMessage {
    /// Returns the untyped message, on which the optional columns can be set.
    ///
    /// # Errors
    /// When the value has no JSON form, as with a map whose keys are not strings.
    fn into_message(self) -> Result<Message, InvalidMessage>;
}

impl IntoMessage for Message {
    fn into_message(self) -> Result<Message, InvalidMessage> {
        Ok(self)
    }
}

impl<E: Event + Serialize> IntoMessage for &E {
    fn into_message(self) -> Result<Message, InvalidMessage> {
        let payload = serde_json::to_string(self).map_err(InvalidMessage::not_json)?;
        let aggregate_id = self.aggregate_id();
        Ok(Message::new(
            E::AGGREGATE_TYPE,
            aggregate_id,
            E::EVENT_TYPE,
            payload,
        ))
    }
}
