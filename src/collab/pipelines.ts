import type { Readable } from 'node:stream';
import { Execution, type ExecutionParts } from '../agents/execution.ts';
import type { TaskRequest } from '../tasks/draft.ts';
import type { Answer, Ended } from '../tasks/event.ts';
import { matching, unknownAddress } from '../tasks/placement.ts';
import type { FileRange, Offer, Runner } from '../tasks/runner.ts';
import type { TaskService } from '../tasks/service.ts';
import type { Task } from '../tasks/task.ts';
import type { SlotFile } from '../workspace/slot-files.ts';
import { type PipelineSource, readPipeline } from './pipeline-file.ts';
import { PipelineRun } from './pipeline-run.ts';

/**
 * This node's runner: it conducts pipelines, and leaves every other task to the agents' runner. A pipeline is a task
 * whose prompt is its plan. It has a slot like an agent's, and its steps are its subtasks.
 */
export class Pipelines implements Runner {
  constructor(
    private readonly agents: Runner,
    private readonly parts: ExecutionParts,
    private readonly service: () => TaskService,
  ) {}

  start(source: PipelineSource, workspace: TaskRequest['workspace']): Promise<Task> {
    const service = this.service();
    const plan = readPipeline(source, {
      mostSteps: this.parts.config.limits.subtasks,
      isShell(address: string): boolean {
        const offers = matching(address, service.offers());
        if (offers.length === 0) throw unknownAddress(address, service.offers());
        return offers.some((offer) => offer.shell);
      },
    });
    const prompt = JSON.stringify(plan);
    return service.submit({
      door: 'operator',
      can_ask: true,
      address: undefined,
      pipeline: plan.name,
      prompt,
      workspace,
    });
  }

  async run(task: Task): Promise<Ended | undefined> {
    if (!task.facts.pipeline) return this.agents.run(task);
    const service = this.service();
    await new Execution(task, this.parts).conduct(async (subtasks, signal) => {
      try {
        await new PipelineRun(task, subtasks, service, this.parts.config.limits.request_body).run(signal);
      } catch (error) {
        // The task stays open for as long as this process lasts, and the next start goes on with it.
        if (!service.accepting) await new Promise(() => undefined);
        throw error;
      }
    });
    return undefined;
  }

  offers(): Offer[] {
    return this.agents.offers();
  }

  answer(task: Task, answer: Answer, by: string): Promise<void> {
    return this.agents.answer(task, answer, by);
  }

  release(task: Task): Promise<void> {
    return this.agents.release(task);
  }

  files(task: Task, glob: string): Promise<SlotFile[]> {
    return this.agents.files(task, glob);
  }

  readFile(task: Task, range: FileRange): Promise<Readable> {
    return this.agents.readFile(task, range);
  }
}
