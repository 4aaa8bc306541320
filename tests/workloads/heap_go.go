// SPDX-License-Identifier: MIT

// After a line of input, grows Go's heap, and calls malloc from goroutines whose stacks keep moving.
package main

/*
#include <stdlib.h>

__attribute__((noinline)) static void c_scratch(void)
{
	void *volatile block = malloc(900);

	free(block);
	block = NULL;
}
*/
import "C"

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"time"
)

var history [][]byte

//go:noinline
func recordVisit() {
	history = append(history, bytes.Repeat([]byte{1}, 64<<10))
}

//go:noinline
func descend(levels int) {
	if levels > 0 {
		descend(levels - 1)
	}
	if levels%100 == 0 {
		C.c_scratch()
	}
}

func main() {
	fmt.Println("ready")
	bufio.NewReader(os.Stdin).ReadString('\n')
	for turn := 1; ; turn++ {
		go descend(200)
		recordVisit()
		time.Sleep(4 * time.Millisecond)
		if turn%250 == 0 {
			fmt.Println("done")
		}
	}
}
