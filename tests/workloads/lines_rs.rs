// SPDX-License-Identifier: MIT
// As lines_c.c, with a module and a method.
mod shop {
    pub struct Cart;

    impl Cart {
        #[inline(always)]
        fn reserve(&self) {
            let length = std::time::Duration::from_millis(20);
            std::thread::sleep(length); // in lines_rs::shop::Cart::reserve
        }
    }

    #[inline(never)]
    pub fn checkout() {
        Cart.reserve(); // in lines_rs::shop::checkout
        println!("paid");
    }
}

fn main() {
    shop::checkout(); // in lines_rs::main
    println!("done");
}
