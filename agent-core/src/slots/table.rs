//! The one list of slots. Their storage, their `Handler` constructors and their shortcut methods
//! all come from it.

/// Calls `$make!` with its arguments and then one row a slot:
/// `method, async method: argument => output, return trait, default time-out in seconds, reach;`.
macro_rules! with_slots {
    ($make:ident $(, $($arguments:tt)*)?) => {
        $make! {
            [$($($arguments)*)?]
            /// Sees each error that leaves a run, once, before the caller gets it.
            on_error, on_error_async: $crate::AgentError => (), ListenerReturn, 30, Own;
            /// Sees each tool call that produced a result.
            on_tool_use, on_tool_use_async: $crate::ToolUse => (), ListenerReturn, 30, Nested;
            /// Decides what to do about each failed attempt at a tool call.
            on_tool_error, on_tool_error_async:
                $crate::ToolFailure => $crate::Recovery, RecoveryReturn, 600, Members;
            /// Sees each event inline. It loses none, and the run waits for it.
            on_event, on_event_async: $crate::Event => (), ListenerReturn, 30, Nested;
            /// Sees which skill was chosen.
            on_skill_chosen, on_skill_chosen_async:
                $crate::SkillChoice => (), ListenerReturn, 30, Members;
            /// Sees each piece of knowledge that the model loads.
            on_knowledge_used, on_knowledge_used_async:
                $crate::KnowledgeUse => (), ListenerReturn, 30, Members;
            /// Blocks or replaces the user's text before it joins the history.
            hook_input, hook_input_async:
                $crate::PendingInput => $crate::Decision<$crate::Content>,
                HookReturn<$crate::Content>, 5, Members;
            /// Blocks or changes one model request, and never the history.
            hook_model_request, hook_model_request_async:
                $crate::PendingRequest => $crate::Decision<$crate::RequestPatch>,
                HookReturn<$crate::RequestPatch>, 5, Members;
            /// Blocks an execution of a tool, or merges a JSON object into its arguments.
            hook_tool_call, hook_tool_call_async:
                $crate::PendingCall => $crate::Decision<$crate::Value>,
                HookReturn<$crate::Value>, 60, Nested;
            /// Blocks or replaces a tool's result or error text before the model sees it.
            hook_tool_result, hook_tool_result_async:
                $crate::PendingResult => $crate::Decision<$crate::Content>,
                HookReturn<$crate::Content>, 5, Nested;
            /// Blocks or replaces the model's answer before it is parsed, or a Rust skill's text.
            hook_output, hook_output_async:
                $crate::PendingOutput => $crate::Decision<$crate::Content>,
                HookReturn<$crate::Content>, 5, Members;
        }
    };
}

/// Gives a type with an `attach` method a shortcut for each slot. `[&]` is for one that attaches
/// through `&self`.
macro_rules! shortcuts {
    ([$borrow:tt => $attached:ty] $($rows:tt)*) => {
        $crate::slots::table::shortcuts!(@each $borrow $attached; $($rows)*);
    };
    (@each $borrow:tt $attached:ty; $(
        $(#[$doc:meta])* $method:ident, $method_async:ident:
        $input:ty => $output:ty, $returns:ident $(<$patch:ty>)?, $timeout:literal, $reach:ident;
    )*) => {$(
        $crate::slots::table::shortcuts!(
            @one $borrow $attached;
            $(#[$doc])* $method, $method_async, $input, $output, $returns $(<$patch>)?
        );
    )*};
    (
        @one [$($borrow:tt)?] $attached:ty;
        $(#[$doc:meta])* $method:ident, $method_async:ident,
        $input:ty, $output:ty, $returns:ident $(<$patch:ty>)?
    ) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $method<R: $crate::slots::returns::$returns $(<$patch>)?>(
            $($borrow)? self,
            handler: impl Fn(&$input) -> R + Send + Sync + 'static,
        ) -> $attached {
            self.attach($crate::Handler::$method(handler))
        }

        #[doc = concat!("[`", stringify!($method), "`](Self::", stringify!($method), ")")]
        /// for an async closure.
        #[track_caller]
        pub fn $method_async<Fut>(
            $($borrow)? self,
            handler: impl Fn($input) -> Fut + Send + Sync + 'static,
        ) -> $attached
        where
            Fut: Future<Output: $crate::slots::returns::$returns $(<$patch>)?> + Send,
        {
            self.attach($crate::Handler::$method_async(handler))
        }
    };
}

pub(crate) use {shortcuts, with_slots};
