// Converts the protos' Swagger to OpenAPI 3, and adds what the protos cannot say.

import converter from "swagger2openapi";
import { handwrittenRoutes } from "./routes.mjs";

/** @param {string} swagger */
export async function toOpenAPI3(swagger) {
  const { openapi } = await converter.convertObj(parse(swagger), { refSiblings: "allOf", targetVersion: "3.0.3" });
  const restRoutes = Object.entries(openapi.paths).filter(([path]) => path.startsWith("/v1/"));
  openapi.paths = { ...Object.fromEntries(restRoutes), ...handwrittenRoutes };
  openapi.components.securitySchemes.ApiKey = { type: "http", scheme: "bearer", description: "An API key." };
  describeTransactions(openapi.paths);

  const { schemas, requestBodies } = openapi.components;
  schemas.Any.description = "A detail of an error, such as google.rpc.BadRequest or google.rpc.RetryInfo.";
  schemas.Any.properties["@type"] = { type: "string" };
  const bodies = operations(openapi.paths).map((operation) => operation.requestBody);
  const inRequests = reachable([bodies, requestBodies], schemas);
  const used = reachable([openapi.paths, requestBodies], schemas);
  for (const [name, schema] of Object.entries(schemas)) {
    if (!used.has(name)) delete schemas[name];
    if (!inRequests.has(name)) requireWhatIsAlwaysSent(schema, schemas);
    // An optional field that is unset is left out, and is never null.
    for (const field of Object.values(schema.properties ?? {})) delete field.nullable;
  }
  return openapi;
}

/** Drops the packages from the schemas' names, and the type that the plugin writes beside a reference. */
function parse(swagger) {
  const renamed = swagger.replace(/"(#\/definitions\/)?(?:v1|rpc|protobuf)([A-Z]\w+)"/g, '"$1$2"');
  const parsed = JSON.parse(renamed, (_, value) => {
    if (value?.$ref) delete value.type;
    return value;
  });
  if (Object.keys(parsed.definitions).length !== Object.keys(JSON.parse(swagger).definitions).length) {
    throw new Error("two messages of different packages have the same name");
  }
  return parsed;
}

function operations(paths) {
  return Object.values(paths).flatMap(Object.values);
}

/** Tells apart the routes that share a method, and corrects the parameters that the gateway reads itself. */
function describeTransactions(paths) {
  const restate = (path, summary, without) => {
    const operation = paths[path].get;
    operation.summary = summary;
    operation.parameters = operation.parameters.filter(({ name }) => name !== without);
  };
  restate("/v1/transactions/{id}", "Finds a transaction by its id.", "idempotency_key");
  restate("/v1/transactions:lookup", "Finds a transaction by its idempotency key.", "id");
  restate("/v1/transactions/{id}:watch", "Streams one transaction until it ends, as lines of JSON.");
  restate("/v1/transactions:watch", "Streams all of the client's transactions from now on, as lines of JSON.", "id");

  const { get: list, post: submit } = paths["/v1/transactions"];
  const metadata = list.parameters.find(({ name }) => name.startsWith("metadata"));
  Object.assign(metadata, {
    name: "metadata",
    description: "Each must match exactly. Write each name as metadata.KEY.",
    style: "form",
    explode: true,
    schema: { type: "object", additionalProperties: { type: "string" } },
  });
  submit.parameters = [
    {
      name: "Idempotency-Key",
      in: "header",
      description: "Stands in for idempotency_key.",
      schema: { type: "string" },
    },
  ];
}

/** Returns the names of the schemas that a value refers to, at any depth. */
function reachable(value, schemas, names = new Set()) {
  for (const [, name] of JSON.stringify(value).matchAll(/"#\/components\/schemas\/(\w+)"/g)) {
    if (names.has(name)) continue;
    names.add(name);
    reachable(schemas[name], schemas, names);
  }
  return names;
}

/** An answer has every field, even an empty one, but for messages, times and optional fields that are unset. */
function requireWhatIsAlwaysSent(schema, schemas) {
  const alwaysSent = (field) => {
    const reference = field.$ref ?? field.allOf?.[0].$ref;
    const optional = field.nullable || field.allOf?.some((part) => part.nullable || part["x-nullable"]);
    if (optional || field.format === "date-time") return false;
    return reference ? "enum" in schemas[reference.split("/").pop()] : true;
  };
  const required = Object.keys(schema.properties ?? {}).filter((name) => alwaysSent(schema.properties[name]));
  if (required.length > 0) schema.required = required;
}
