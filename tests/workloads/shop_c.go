// SPDX-License-Identifier: MIT

// Adds C code to shop.go: calls to it, calls back from it, and a thread of its own.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer -Wno-unused-function
#include <pthread.h>
#include <time.h>

extern void calledBack(int levels);
extern void calledFromThread(void);

#ifdef WITH_TLS
// This moves Go's own thread-local variable.
static __thread volatile long turns[40];
#else
static volatile long turns[1];
#endif

__attribute__((noinline)) static void c_nap(long ns)
{
	for (;; turns[0]++)
		nanosleep(&(struct timespec){ ns / 1000000000, ns % 1000000000 }, NULL);
}

__attribute__((noinline)) static void c_spin(void)
{
	for (int i = 0; i < 100000; i++)
		turns[0]++;
}

__attribute__((noinline)) static void c_call_back(int levels)
{
	calledBack(levels);
	turns[0]++; // no tail call
}

static void *c_thread(void *unused)
{
	calledFromThread();
	return NULL;
}

static void c_start_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, c_thread, NULL);
}
*/
import "C"

func inC() {
	C.c_nap(C.long(tell("c")))
}

//export calledBack
func calledBack(levels C.int) {
	if levels == 0 {
		tellAndNap("callback")
	} else if levels == 2 {
		C.c_nap(C.long(tell("c again")))
	}
	C.c_call_back(levels - 1)
}

//export calledFromThread
func calledFromThread() {
	tellAndNap("thread")
}

func throughC() {
	C.c_call_back(1)
}

func backInC() {
	C.c_call_back(2)
}

//go:noinline
func spinInC() {
	C.c_spin()
}

func init() {
	modes["c"] = spinInC
	kindsOfC = append(kindsOfC, func() {
		go inC()
		go throughC()
		go backInC()
		C.c_start_thread()
	})
}
