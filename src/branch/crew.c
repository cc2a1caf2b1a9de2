#include "branch/crew.h"

#include <stdlib.h>
#include <string.h>

struct qv_saved *qv_crew_save(struct qv_crew *crew, const struct qv_search *search)
{
    struct qv_saved *saved = malloc(sizeof *saved + search->bytes);
    if (!saved)
        return NULL;
    *saved = (struct qv_saved){NULL, 0, 0};
    memcpy(saved->block, search->state, search->bytes);
    crew->bytes += search->bytes;
    return saved;
}

void qv_crew_discard(struct qv_crew *crew, const struct qv_search *search, struct qv_saved *list)
{
    for (struct qv_saved *next; list; list = next) {
        next = list->next;
        crew->bytes -= search->bytes;
        free(list);
    }
}

static struct qv_progress *progress_of(const struct qv_crew *crew, const struct qv_target *target)
{
    return &crew->progress[target - crew->slice->targets];
}

void qv_crew_enqueue(struct qv_crew *crew, struct qv_saved *task)
{
    pthread_mutex_lock(&crew->lock);
    task->next = NULL;
    *(crew->first ? &crew->last->next : &crew->first) = task;
    crew->last = task;
    crew->queued++;
    progress_of(crew, qv_saved_state(task)->target)->tasks++;
    pthread_mutex_unlock(&crew->lock);
}

struct qv_saved *qv_crew_dequeue(struct qv_crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    struct qv_saved *task = crew->first;
    if (task) {
        crew->first = task->next;
        task->next = NULL;
        crew->queued--;
        crew->working++;
    }
    pthread_mutex_unlock(&crew->lock);
    return task;
}

void qv_crew_finish(struct qv_crew *crew, const struct qv_target *target, const char *stuck)
{
    pthread_mutex_lock(&crew->lock);
    struct qv_progress *progress = progress_of(crew, target);
    if (stuck) {
        progress->stuck = true;
        qv_query_give_up(crew->query, "%s", stuck);
    }
    if (--progress->tasks == 0 && !progress->stuck && !crew->query->falsified)
        qv_query_close(crew->query, target->goal, QV_TRUST_SOUND);
    if (--crew->working == 0 && !crew->first)
        crew->stop = true;
    pthread_mutex_unlock(&crew->lock);
}

bool qv_crew_closed(struct qv_crew *crew, const struct qv_target *target)
{
    pthread_mutex_lock(&crew->lock);
    bool closed = target->goal->closed;
    pthread_mutex_unlock(&crew->lock);
    return closed;
}

void qv_crew_offer(struct qv_crew *crew, const double *input)
{
    pthread_mutex_lock(&crew->lock);
    if (qv_query_offer(crew->query, input))
        crew->stop = true;
    pthread_mutex_unlock(&crew->lock);
}

bool qv_crew_settle(struct qv_crew *crew, const double *input)
{
    pthread_mutex_lock(&crew->lock);
    struct qv_query *query = crew->query;
    if (qv_query_offer(query, input))
        crew->stop = true;
    bool safe =
        !query->falsified && (qv_query_exact(query) || qv_query_enclose(query, input) == QV_NEVER);
    pthread_mutex_unlock(&crew->lock);
    return safe;
}

bool qv_crew_stopped(struct qv_crew *crew)
{
    if (qv_query_expired(crew->query))
        crew->stop = true;
    return crew->stop;
}
