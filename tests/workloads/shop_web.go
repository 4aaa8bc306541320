// SPDX-License-Identifier: MIT

// A net/http server at the given address, with handlers that wait in several ways and one that computes.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sort"
	"sync"
	"syscall"
	"time"
)

// A system call keeps its thread, as reading a file does. A parked goroutine is on no thread.
func askBank() {
	left := syscall.Timespec{Nsec: 20e6}
	for syscall.Nanosleep(&left, &left) == syscall.EINTR {
	}
}

func checkout(reply http.ResponseWriter, _ *http.Request) {
	askBank()
	fmt.Fprint(reply, "paid")
}

func catalog(reply http.ResponseWriter, _ *http.Request) {
	prices := make([]map[string]int, 5000)
	for number := range prices {
		prices[number] = map[string]int{"price": number * 7919 % 1000}
	}
	sort.Slice(prices, func(a, b int) bool { return prices[a]["price"] < prices[b]["price"] })
	json.NewEncoder(reply).Encode(prices)
}

var till sync.Mutex

func countTill(reply http.ResponseWriter, _ *http.Request) {
	till.Lock()
	fmt.Println("counting")
	time.Sleep(1200 * time.Millisecond)
	till.Unlock()
	fmt.Fprint(reply, "counted")
}

func pay(reply http.ResponseWriter, _ *http.Request) {
	till.Lock()
	till.Unlock()
	fmt.Fprint(reply, "paid")
}

func reorder(reply http.ResponseWriter, request *http.Request) {
	if answer, err := http.Get(request.FormValue("from")); err == nil {
		answer.Body.Close()
	}
	fmt.Fprint(reply, "ordered")
}

func awaitNews(reply http.ResponseWriter, _ *http.Request) {
	<-time.After(time.Second)
	fmt.Fprint(reply, "none")
}

func main() {
	http.HandleFunc("/count", countTill)
	http.HandleFunc("/pay", pay)
	http.HandleFunc("/reorder", reorder)
	http.HandleFunc("/news", awaitNews)
	http.HandleFunc("/checkout", checkout)
	http.HandleFunc("/catalog", catalog)
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready", listener.Addr().(*net.TCPAddr).Port)
	log.Fatal(http.Serve(listener, nil))
}
