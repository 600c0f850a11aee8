// This script sends fetch through the proxy in HTTPS_PROXY, for a Node that lacks NODE_USE_ENV_PROXY.
// A program that sets a dispatcher of its own replaces this one.
"use strict"

const dispatcher = Symbol.for("undici.globalDispatcher.1")

function install() {
  if (!process.env.HTTPS_PROXY || typeof Headers !== "function" || process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) return
  const proxy = new URL(process.env.HTTPS_PROXY)
  new Headers() // This loads Node's own undici, which makes the default dispatcher.
  const Agent = globalThis[dispatcher].constructor
  if (Agent.name !== "Agent") return
  globalThis[dispatcher] = new Agent({
    connect(target, done) {
      connect(proxy, target).then((socket) => done(null, socket), (error) => done(error, null))
    },
  })
}

const withoutBrackets = (host) => host.replace(/^\[|\]$/g, "")

function isException(host) {
  if (/^127(\.\d+){3}$/.test(host)) return true
  return (process.env.NO_PROXY ?? "").split(",").some((item) => item && `.${host}`.endsWith(`.${item.replace(/^\*?\./, "")}`))
}

async function connect(proxy, target) {
  const { once } = require("node:events")
  const net = require("node:net")
  const host = withoutBrackets(target.hostname)
  const secure = target.protocol === "https:"
  const port = Number(target.port) || (secure ? 443 : 80)
  let socket
  if (isException(host)) {
    await once((socket = net.connect(port, host)), "connect")
  } else {
    socket = await tunnel(proxy, net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`)
  }
  socket.setNoDelay(true)
  if (secure) {
    socket = require("node:tls").connect({ socket, host, servername: net.isIP(host) ? undefined : host, ALPNProtocols: ["http/1.1"] })
    await once(socket, "secureConnect")
  }
  return socket
}

async function tunnel(proxy, authority) {
  const headers = { host: authority }
  if (proxy.password) {
    headers["proxy-authorization"] = `Basic ${Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString("base64")}`
  }
  const request = require("node:http").request({ host: withoutBrackets(proxy.hostname), port: proxy.port, method: "CONNECT", path: authority, headers, agent: false })
  const [reply, socket, early] = await require("node:events").once(request.end(), "connect")
  if (reply.statusCode !== 200) {
    socket.destroy()
    throw new Error(`The proxy answered ${reply.statusCode} for ${authority}. ${early}`.trim())
  }
  return socket
}

try {
  install()
} catch {
  // Node must start even if this fails. Its fetch then behaves as it would without this script.
}
