// SPDX-License-Identifier: MIT

// Meter counts each customer's use of an API.
package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

var (
	mutex  sync.Mutex
	usage  = map[string]int{}
	bills  = make(chan chan int)
	alerts = make(chan string)
	ledger = sql.OpenDB(ledgerDriver{})
)

// The stock service stands in for a database, since Go comes with no driver.
type ledgerDriver struct{}

func (d ledgerDriver) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (ledgerDriver) Driver() driver.Driver                          { return nil }
func (ledgerDriver) Prepare(string) (driver.Stmt, error)            { return nil, errors.New("no SQL") }
func (ledgerDriver) Begin() (driver.Tx, error)                      { return nil, errors.New("no SQL") }
func (ledgerDriver) Close() error                                   { return nil }

func (ledgerDriver) Ping(context.Context) error {
	server, err := net.Dial("tcp", "127.0.0.1:8001")
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Fprint(server, "GET /stock HTTP/1.0\r\n\r\n")
	_, err = io.ReadAll(server)
	return err
}

func countCall(w http.ResponseWriter, r *http.Request) {
	mutex.Lock()
	defer mutex.Unlock()
	usage[r.Host]++
	fmt.Fprintln(w, usage[r.Host])
}

func showAllowance(w http.ResponseWriter, r *http.Request) {
	reply, err := http.Get("http://127.0.0.1:8001/stock")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer reply.Body.Close()
	io.Copy(w, reply.Body)
}

func showBalance(w http.ResponseWriter, r *http.Request) {
	if err := ledger.Ping(); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

func renewToken(w http.ResponseWriter, r *http.Request) {
	time.Sleep(1200 * time.Millisecond)
}

func showBill(w http.ResponseWriter, r *http.Request) {
	total := make(chan int)
	bills <- total
	fmt.Fprintln(w, <-total)
}

func addUpBills() {
	for total := range bills {
		time.Sleep(200 * time.Millisecond)
		total <- 7
	}
}

func awaitAlert(w http.ResponseWriter, r *http.Request) {
	select {
	case alert := <-alerts:
		fmt.Fprintln(w, alert)
	case <-time.After(2 * time.Second):
	}
}

func raiseAlerts() {
	for {
		time.Sleep(700 * time.Millisecond)
		select {
		case alerts <- "over the limit":
		default:
		}
	}
}

// It forgets to unlock.
func resetUsage(w http.ResponseWriter, r *http.Request) {
	mutex.Lock()
	usage = map[string]int{}
}

func flushUsage(takes time.Duration) {
	mutex.Lock()
	defer mutex.Unlock()
	time.Sleep(takes)
	usage = map[string]int{}
}

func main() {
	listen := flag.String("listen", ":8000", "the address to serve")
	flush := flag.Duration("flush", 0, "how long it takes to store the counts")
	flag.Parse()
	go func() {
		for range time.Tick(time.Second) {
			flushUsage(*flush)
		}
	}()
	go addUpBills()
	go raiseAlerts()
	ledger.SetMaxOpenConns(2)
	http.HandleFunc("/balance", showBalance)
	http.HandleFunc("/token", renewToken)
	http.HandleFunc("/bill", showBill)
	http.HandleFunc("/alert", awaitAlert)
	http.HandleFunc("/reset", resetUsage)
	http.HandleFunc("/count", countCall)
	http.HandleFunc("/allowance", showAllowance)
	log.Fatal(http.ListenAndServe(*listen, nil))
}
