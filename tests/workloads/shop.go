// SPDX-License-Identifier: MIT

// A Go program with known stacks. Its argument picks what it does; see main. Most modes follow the
// protocol of tests/live/runtime_checks.py.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

var (
	input    = bufio.NewReader(os.Stdin)
	napTime  time.Duration
	sink     int
	garbage  []byte
	nowhere  *int
	kindsOfC []func() // filled if the program has C code
	modes    = map[string]func(){}
)

// Prints the caller's stack as Go sees it, and returns how long to sleep there.
func tell(kind string) time.Duration {
	pcs := make([]uintptr, 64)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	var own [][]any
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.File, "shop.go") || strings.HasSuffix(frame.File, "shop_c.go") {
			own = append([][]any{{frame.Function, frame.File, frame.Line}}, own...)
		}
	}
	text, _ := json.Marshal(map[string]any{kind: own})
	fmt.Printf("stack %s\n", text)
	return napTime
}

//go:noinline
func nap(length time.Duration) {
	left := syscall.NsecToTimespec(int64(length))
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
}

//go:noinline
func napForever(length time.Duration) {
	for {
		nap(length)
	}
}

//go:noinline
func tellAndNap(kind string) {
	napForever(tell(kind))
}

type Cart struct{ items int }

// These two are inlined in their callers.
func (cart *Cart) reserve() { tellAndNap("inlined") }

func (cart *Cart) checkout() { cart.reserve() }

func inlined() {
	new(Cart).checkout()
}

func closure() {
	var call func()
	call = func() { tellAndNap("closure") }
	defer call()
}

//go:noinline
func fault() int {
	return *nowhere // the signal's handler makes this instruction call runtime.sigpanic
}

func onPanic() { tellAndNap("panic") }

func panics() {
	defer onPanic()
	sink = fault()
}

func kinds() {
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	napTime = time.Duration(seconds * float64(time.Second))
	go inlined()
	go closure()
	go panics()
	for _, start := range kindsOfC {
		start()
	}
}

func clock(id uintptr) time.Duration {
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, id, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano())
}

//go:noinline
func spin(length time.Duration) {
	for end := clock(3) + length; clock(3) < end; { // CLOCK_THREAD_CPUTIME_ID
		for turn := 0; turn < 20000; turn++ {
			sink += turn % 7
		}
	}
}

// These two are inlined too.
func (cart *Cart) total(use func(time.Duration)) { use(7 * time.Millisecond) }

func (cart *Cart) tax(use func(time.Duration)) { use(3 * time.Millisecond) }

func begin() {
	fmt.Println("ready")
	input.ReadString('\n')
}

func split() {
	use, id := spin, uintptr(3)
	if os.Args[2] == "off" {
		use, id = nap, 1 // CLOCK_MONOTONIC
	}
	var cart Cart
	var total, both time.Duration
	runtime.LockOSThread()
	begin()
	for round := 0; round < 60; round++ {
		start := clock(id)
		cart.total(use)
		total += clock(id) - start
		cart.tax(use)
		both += clock(id) - start
	}
	fmt.Println("done", float64(total)/float64(both))
}

//go:noinline
func awaitOrder(fd int) {
	for {
		syscall.Read(fd, make([]byte, 1))
	}
}

//go:noinline
func placeOrder(fd int) {
	syscall.Write(fd, []byte{0})
}

func wakers() {
	pipe := make([]int, 2)
	syscall.Pipe(pipe)
	go awaitOrder(pipe[0])
	begin()
	for order := 0; order < 20; order++ {
		nap(5 * time.Millisecond)
		placeOrder(pipe[1])
	}
	fmt.Println("ready")
}

//go:noinline
func readClock() {
	start := time.Now()
	for turn := 0; turn < 1000; turn++ {
		sink += int(time.Since(start))
	}
}

//go:noinline
func allocate() {
	garbage = make([]byte, 40<<10)
}

//go:noinline
func signalSelf() {
	for turn := 0; turn < 100; turn++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG)
	}
}

//go:noinline
func deepen(levels int) int {
	var padding [64]int
	padding[levels%64] = levels
	if levels == 0 {
		return 0
	}
	return deepen(levels-1) + padding[sink&63]
}

var grown = make(chan int)

func grower() { grown <- deepen(20) }

//go:noinline
func growStack() {
	go grower()
	<-grown
}

// Calls, for good, a function whose work takes the thread off its goroutine's stack.
func repeat() {
	work := modes[os.Args[2]]
	fmt.Println("ready")
	for {
		work()
	}
}

func main() {
	modes["vdso"], modes["allocate"], modes["signal"], modes["grow"] = readClock, allocate, signalSelf, growStack
	map[string]func(){"kinds": kinds, "split": split, "wakers": wakers, "repeat": repeat}[os.Args[1]]()
	input.ReadString('\n')
}
