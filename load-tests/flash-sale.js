// A flash sale for k6. It fails if more tickets were sold than exist.
//
//   k6 run -e URL=http://127.0.0.1:8080 -e STRATEGY=row-lock load-tests/flash-sale.js
//
// Also read: TICKETS, BUYERS, CONNECTIONS and BOXOFFICE_ADMIN_TOKEN.

import { fail } from "k6";
import execution from "k6/execution";
import http from "k6/http";
import { Counter, Gauge } from "k6/metrics";

const url = (__ENV.URL || "http://127.0.0.1:8080").replace(/\/+$/, "");
const tickets = Number(__ENV.TICKETS || 100);
const buyers = Number(__ENV.BUYERS || 2000);
const token = __ENV.BOXOFFICE_ADMIN_TOKEN;
const headers = {
  "Content-Type": "application/json",
  ...(token && { Authorization: `Bearer ${token}` }),
};

const acknowledged = new Counter("tickets_acknowledged");
const oversold = new Gauge("tickets_oversold");

export const options = {
  vus: Math.min(Number(__ENV.CONNECTIONS || 100), buyers),
  iterations: buyers,
  thresholds: {
    tickets_acknowledged: [`count<=${tickets}`],
    tickets_oversold: ["value==0"],
    http_req_failed: ["rate==0"],
  },
};

// "Sold out" is a right answer.
http.setResponseCallback(http.expectedStatuses(200, 201, 409));

/** @returns {string} the new event's URL */
export function setup() {
  const event = { name: "k6 flash sale", capacity: tickets, strategy: __ENV.STRATEGY || "batch" };
  const reply = http.post(`${url}/events`, JSON.stringify(event), { headers });
  if (reply.status !== 201) {
    fail(`cannot create the event: ${reply.error} ${reply.body}`);
  }
  return `${url}/events/${reply.json("id")}`;
}

/** @param {string} event */
export default function buy(event) {
  const buyer = `buyer-${execution.scenario.iterationInTest}`;
  const reply = http.post(`${event}/purchases`, JSON.stringify({ buyer }), {
    headers: { ...headers, "Idempotency-Key": buyer },
  });
  acknowledged.add(reply.status === 201 ? 1 : 0);
}

/** @param {string} event */
export function teardown(event) {
  oversold.add(http.get(`${event}/audit`, { headers }).json("oversold"));
}
