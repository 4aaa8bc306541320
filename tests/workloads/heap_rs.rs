// SPDX-License-Identifier: MIT
// For each line of input, makes 100 vectors of 5000 bytes and forgets every other one.
use std::io::BufRead;

#[inline(never)]
fn by_vector(keep: bool) {
    let mut bytes: Vec<u8> = Vec::with_capacity(5000);
    unsafe { std::ptr::write_volatile(bytes.as_mut_ptr(), 1) };
    if keep {
        std::mem::forget(bytes);
    }
}

fn main() {
    let input = std::io::stdin();
    let lines = input.lock().lines();
    println!("ready");
    for _ in lines {
        for i in 0..100 {
            by_vector(i % 2 == 1);
        }
        println!("done");
    }
}
