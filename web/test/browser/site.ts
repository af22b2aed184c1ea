/** A web site on loopback with one empty page, which runs one bundled script. */

import { createPrivateKey, X509Certificate } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { certificate, privateKey } from "../../src/tunnels/certificate.js";
import { SITE_HOST } from "./browsers.js";

export interface Site {
  /** On https: a secure context, which has WebTransport. */
  secure: string;
  /** On http: not a secure context, so it has neither WebTransport nor `crypto.subtle`. */
  plain: string;
  /** On http and loopback: a secure context that may also open `ws://`. */
  local: string;
  close(): void;
}

/** The page has the exports of the module at `entry` as the global `script`. */
export async function serve(entry: URL): Promise<Site> {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(entry)],
    bundle: true,
    globalName: "script",
    write: false,
  });
  const answer: http.RequestListener = (request, response) => {
    const isScript = request.url === "/script.js";
    response.setHeader("content-type", `text/${isScript ? "javascript" : "html"}; charset=utf-8`);
    response.end(
      isScript ? outputFiles[0]!.text : '<!doctype html><script src="/script.js"></script>',
    );
  };
  const secure = https.createServer(selfSigned(), answer);
  const plain = http.createServer(answer);
  const plainPort = await listen(plain);
  return {
    secure: `https://${SITE_HOST}:${await listen(secure)}`,
    plain: `http://${SITE_HOST}:${plainPort}`,
    local: `http://127.0.0.1:${plainPort}`,
    close() {
      for (const server of [secure, plain]) server.close().closeAllConnections();
    },
  };
}

async function listen(server: http.Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** Node cannot make a certificate. Any will do, and the client can make one. */
function selfSigned(): https.ServerOptions {
  const secret = Buffer.from(privateKey(SITE_HOST)).toString("hex");
  const sec1 = Buffer.from(`30310201010420${secret}a00a06082a8648ce3d030107`, "hex"); // RFC 5915
  const key = createPrivateKey({ key: sec1, format: "der", type: "sec1" });
  return {
    key: key.export({ format: "pem", type: "pkcs8" }),
    cert: new X509Certificate(certificate(SITE_HOST, 0)).toString(),
  };
}
