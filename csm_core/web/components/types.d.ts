// The routes' types, from the schema that `make lint` writes; and what Gradio gives a component.
import type { components, paths } from "../../../build/schema";

type Method = "get" | "post" | "put" | "delete";
type RoutesOf<Path extends keyof paths> = {
  [M in Method]: paths[Path][M] extends { responses: unknown } ? `${Uppercase<M>} ${Path}` : never;
}[Method];
type Operation<R> = R extends `${infer M} ${infer Path extends keyof paths}`
  ? paths[Path][Lowercase<M> & Method]
  : never;
type OrNothing<T> = [NonNullable<T>] extends [never] ? unknown : NonNullable<T>;
type Prefix = "/studio/conversations/{conversation}";
type Shortened<R> = R extends `${infer M} ${Prefix}${infer Rest}` ? `${M} ${Rest}` : never;

declare global {
  type Schemas = components["schemas"];
  type Changes = Schemas["ConversationChanges"];
  type TurnView = Schemas["TurnView"];
  type TakeView = Schemas["TakeView"];

  /** Such as "GET /studio/voices". */
  type Route = { [Path in keyof paths]: RoutesOf<Path> }[keyof paths];
  /** A conversation's route without its prefix, such as "POST /render". */
  type InnerRoute = Shortened<Route>;
  type Whole<R> = R extends `${infer M} ${infer Rest}` ? `${M} ${Prefix}${Rest}` : never;
  type ParametersOf<R> =
    Operation<R> extends { parameters: { path?: infer Path; query?: infer Query } }
      ? Omit<OrNothing<Path> & OrNothing<Query>, "conversation"> & { conversation?: string }
      : never;
  type BodyOf<R> =
    Operation<R> extends { requestBody: { content: { "application/json": infer Body } } }
      ? Body
      : File;
  type AnswerOf<R> =
    Operation<R> extends { responses: { 200: { content: { "application/json": infer Answer } } } }
      ? Answer
      : never;
  /** What follows the route in a call: its parameters and its body, where it needs them. */
  type Arguments<R> =
    BodyOf<R> extends File
      ? object extends ParametersOf<R>
        ? [ParametersOf<R>?]
        : [ParametersOf<R>, File?]
      : [ParametersOf<R>, BodyOf<R>];

  interface Gradio {
    element: HTMLElement;
    props: { value: unknown };
    trigger(event: string, data?: object): void;
    upload(file: File): Promise<{ path: string; url: string }>;
    watch(prop: string, listener: () => void): void;
  }
  const gradio_config: { root: string };
  interface Navigator {
    audioSession?: { type: string };
  }
}
