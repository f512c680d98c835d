/* SGD, Adam and AdamW, each in one pass. */
#include "device/cuda/kernels/places.cuh"

namespace {

enum { PARAMETER, GRAD, FIRST_STATE, SECOND_STATE };

/* A thread for each pack. Calls update(parameter, grad, first state, second state) on each element. */
template <class T, class Update>
DEVICE void update_pack(const gh_cuda_update &p, Update update)
{
    Place<4> place = place_of<T, 4>(p.rows, p.operands, thread_number());
    if (!place.count)
        return;
    typename T::Bits bits[4] = {};
    Values<T> values[4];
    UNROLL for (int k = 0; k < 4; k++)
    {
        if (k < FIRST_STATE || p.operands[k].data)
            bits[k] = fetch<T>(p.operands[k], place.rows[k], place.column);
    }
    UNROLL for (int k = 0; k < 4; k++) values[k] = widen<T>(bits[k]);
    EACH_ELEMENT(i)
    update(values[PARAMETER].at[i], values[GRAD].at[i], values[FIRST_STATE].at[i],
           values[SECOND_STATE].at[i]);
    store<T>(p.operands[PARAMETER], place.rows[PARAMETER], place.column, place.count, values[PARAMETER]);
    UNROLL for (int k = FIRST_STATE; k < 4; k++)
    {
        if (p.operands[k].data)
            store<T>(p.operands[k], place.rows[k], place.column, place.count, values[k]);
    }
}

template <class T>
DEVICE void sgd(const gh_cuda_update &p)
{
    float lr = *p.lr;
    update_pack<T>(p, [&](float &parameter, float step, float &velocity, float &) {
        if (p.weight_decay != 0)
            step += p.weight_decay * parameter;
        if (p.operands[FIRST_STATE].data) {
            velocity = p.beta1 * velocity + step;
            step = p.nesterov ? step + p.beta1 * velocity : velocity;
        }
        parameter -= lr * step;
    });
}

template <class T>
DEVICE void adam(const gh_cuda_update &p)
{
    float lr = *p.lr, steps = float(*p.step);
    float step_size = lr / -expm1f(steps * p.log_beta1), unbias = 1 / sqrtf(-expm1f(steps * p.log_beta2));
    float kept = p.decoupled ? 1 - lr * p.weight_decay : 1, penalty = p.decoupled ? 0 : p.weight_decay;
    update_pack<T>(p, [&](float &parameter, float grad, float &mean, float &square) {
        grad = penalty != 0 ? grad + penalty * parameter : grad;
        mean += p.rate1 * (grad - mean);
        square += p.rate2 * (grad * grad - square);
        parameter = parameter * kept - step_size * mean / (sqrtf(square) * unbias + p.eps);
    });
}

} // namespace

MIXED_VARIANTS(sgd, gh_cuda_update, sgd<T>(p))
MIXED_VARIANTS(adam, gh_cuda_update, adam<T>(p))
