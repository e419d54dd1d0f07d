use agent_core::prelude::*;

fn not_send() {
    let count = std::rc::Rc::new(1);
    let _ = listeners! {
        on_error |_| println!("{count}");
    };
}

fn not_send_in_a_tool() {
    let count = std::rc::Rc::new(1);
    let _ = tools! {
        /// Count.
        tool count() -> i32 { *count }
    };
}

fn held_across_await(lock: std::sync::Mutex<u8>) {
    let _ = listeners! {
        on_error async |_| {
            let held = lock.lock().unwrap();
            tokio::task::yield_now().await;
            println!("{held}");
        }
    };
}

fn moved_twice() {
    let name = String::from("ops");
    let _ = listeners! {
        on_error |_| println!("{name}");
        on_tool_use |_| println!("{name}");
    };
}

fn main() {}
